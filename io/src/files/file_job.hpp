// What the jobs of the file lane have in common: a path for their errors, and a wait that can be
// cancelled.
#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "tickloop/detail/descriptor.hpp"
#include "tickloop/detail/pool_job.hpp"

namespace tickloop::detail {

/// `operation "path"`, as errors begin.
std::string describe_file_operation(std::string_view operation, const std::filesystem::path& path);

/// The error number for a path that cannot name a file, or 0.
int path_error(const std::filesystem::path& path) noexcept;

/// Lets the loop end a pool thread's wait for a pipe or a device.
class Interruption {
 public:
  /// Loop thread.
  void interrupt() noexcept;
  /// Pool thread. Gives 0 once `descriptor` is ready for `events`, and otherwise an error number.
  int wait_for(int descriptor, short events) noexcept;

 private:
  std::mutex mutex_;
  Descriptor event_;
  bool interrupted_ = false;
};

template <class T>
class FileJob : public PoolJobOf<T> {
 protected:
  [[noreturn]] void fail_with(int code) const { throw os_error(code, this->describe()); }

  /// Makes a system call, and throws if it fails.
  template <class F>
  auto checked(const F& call) const {
    const auto result = uninterrupted(call);
    if (result < 0) fail_with(errno);
    return result;
  }

  void wait_for(int descriptor, short events) {
    this->mark_waiting_outside();
    if (const int error = interruption_.wait_for(descriptor, events); error != 0) fail_with(error);
  }

 private:
  void interrupt() noexcept override { interruption_.interrupt(); }

  Interruption interruption_;
};

}  // namespace tickloop::detail
