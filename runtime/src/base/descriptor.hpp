// An owned file descriptor, and the conventions of system calls. Any thread.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <exception>
#include <new>
#include <string>
#include <system_error>
#include <utility>

#include "tickloop/time.hpp"

namespace tickloop::detail {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) noexcept : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    // Linux frees the number even when `close` fails, so it is never retried.
    if (valid()) ::close(number_);
  }

  bool valid() const noexcept { return number_ >= 0; }
  int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// Repeats a system call that a signal interrupted.
template <class F>
auto uninterrupted(const F& call) noexcept {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Like `access`, for the effective user. Sets `errno` if it returns false.
inline bool may_access(const char* path, int mode) noexcept {
  // A seccomp filter that is older than `faccessat2` (Linux 5.8) refuses that call with EPERM.
  return faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0 ||
         (errno == EPERM && access(path, mode) == 0);
}

inline std::system_error os_error(int code, const std::string& what) {
  return {code, std::generic_category(), what};
}

/// An `os_error` about `describe()`, or `std::bad_alloc` if there is no memory for one.
template <class Describe>
[[gnu::noinline]] std::exception_ptr failure_of(int error, const Describe& describe) noexcept {
  try {
    return std::make_exception_ptr(os_error(error, describe()));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

inline timespec to_timespec(Duration length) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(length);
  return {.tv_sec = seconds.count(), .tv_nsec = (length - seconds).count()};
}

}  // namespace tickloop::detail
