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
  Child() = default;
  /// `descriptor` is invalid if something else has reaped it already.
  Child(pid_t id, Descriptor descriptor) noexcept : id_(id), descriptor_(std::move(descriptor)) {}
  Child(Child&&) noexcept = default;
  Child& operator=(Child&&) = delete;
  /// One that still runs goes to a thread that reaps all such children.
  ~Child();

  /// Gives 0 and the status, EAGAIN while it runs, or ECHILD.
  int reap(ExitStatus& status) noexcept;
  /// Gives an error number, or 0.
  int send_signal(int signal) const noexcept;

  pid_t id() const noexcept { return id_; }
  /// Readable once it has ended.
  int descriptor() const noexcept { return descriptor_.get(); }

 private:
  pid_t id_ = 0;
  Descriptor descriptor_;
};

/// All that a child is given, as it was at the call.
struct Launch {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string search_path;
  std::filesystem::path folder;
  std::array<Stdio, 3> streams;
};

struct Launched {
  Child child;
  /// Our ends, which never block.
  std::array<Descriptor, 3> pipes;
};

/// Blocks until the program has been loaded. Throws, about `what`.
Launched launch(const Launch& plan, const std::string& what);

}  // namespace tickloop::detail
