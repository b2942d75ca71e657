// A child process, held by a descriptor so that its id is never needed. Any thread.
#pragma once

#include <sys/types.h>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "tickloop/process.hpp"

namespace tickloop::detail {

class Child {
 public:
  /// `descriptor` is invalid if something else has reaped it already.
  Child(pid_t id, Descriptor descriptor, bool leads_group) noexcept
      : id_(id), descriptor_(std::move(descriptor)), leads_group_(leads_group) {}
  Child(Child&&) noexcept = default;
  Child& operator=(Child&&) = delete;
  /// One that still runs goes to a thread that reaps all such children.
  ~Child();

  /// Returns 0 and the status, EAGAIN while it runs, or ECHILD. The leader of a group stays a
  /// zombie until this is destroyed, so that no other group can get its id.
  int reap(ExitStatus& status) noexcept;
  /// Also to its group. Returns an error number, or 0.
  int send_signal(int signal) const noexcept;

  bool leads_group() const noexcept { return leads_group_; }
  pid_t id() const noexcept { return id_; }
  /// Readable once it has ended.
  int descriptor() const noexcept { return descriptor_.get(); }

 private:
  pid_t id_ = 0;
  Descriptor descriptor_;
  bool leads_group_;
};

/// All that a child is given, as it was at the call.
struct Launch {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string search_path;
  std::filesystem::path folder;
  std::array<Stdio, 3> streams;
  bool group = false;
  bool kill_on_drop = false;
};

struct Launched {
  Child child;
  /// Our ends, which never block.
  std::array<Descriptor, 3> pipes;
};

/// Blocks until the program has been loaded. Throws, about `what`.
Launched launch(const Launch& plan, const std::string& what);

}  // namespace tickloop::detail
