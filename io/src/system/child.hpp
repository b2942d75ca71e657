// A child process, held by a pidfd so that a reused process id does no harm. Any thread.
#pragma once

#include <sys/types.h>
#include <array>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "tickloop/process.hpp"

namespace tickloop::detail {

class Child {
 public:
  /// `descriptor` is invalid if something else has already reaped the child.
  Child(pid_t id, Descriptor descriptor, bool leads_group) noexcept
      : id_(id), descriptor_(std::move(descriptor)), leads_group_(leads_group) {}
  Child(Child&&) noexcept = default;
  Child& operator=(Child&&) = delete;
  /// A child that is still running is handed to a background thread, which reaps it.
  ~Child();

  /// Sets `status` and returns 0, or returns EAGAIN while the child runs, or ECHILD. A group's
  /// leader stays a zombie until this object is destroyed, so that no other group can get its id.
  int reap(ExitStatus& status) noexcept;
  /// Signals the child, and its group if it leads one. Returns an error number, or 0.
  int send_signal(int signal) const noexcept;

  bool leads_group() const noexcept { return leads_group_; }
  pid_t id() const noexcept { return id_; }
  /// Readable once the child has exited.
  int descriptor() const noexcept { return descriptor_.get(); }

 private:
  pid_t id_ = 0;
  Descriptor descriptor_;
  bool leads_group_;
};

/// Everything needed to start a child, captured at the time of the call.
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
  /// The parent's ends, which are non-blocking.
  std::array<Descriptor, 3> pipes;
};

/// Blocks until the program has been loaded. On failure, throws an error that names `what`.
Launched launch(const Launch& plan, const std::string& what);

}  // namespace tickloop::detail
