// What the jobs of the file lane have in common: errors that name the path, and a wait that can be
// cancelled.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "files/job_order.hpp"
#include "pool/pool_job.hpp"
#include "tickloop/file.hpp"

namespace tickloop::detail {

struct OpenFile {
  Descriptor descriptor;
  std::filesystem::path path;
  FileInfo info;
  /// Where `File::read` goes on in a regular file. Loop thread only.
  mutable std::uint64_t position = 0;
  /// Of the calls of `File::read` that are out. Loop thread only.
  mutable std::weak_ptr<JobOrder> reads;
};

/// `operation "path"`, as errors begin.
std::string describe_file_operation(std::string_view operation, const std::filesystem::path& path);

/// The error number for a path that cannot name a file, or 0.
int path_error(const std::filesystem::path& path) noexcept;

FileInfo to_info(const struct stat& status) noexcept;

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
 public:
  /// Before it is submitted. Makes it wait for its turn in `order`.
  void keep_order(std::shared_ptr<JobOrder> order) noexcept { order_ = std::move(order); }

 protected:
  explicit FileJob(bool exclusive) noexcept : place_(*this, exclusive) {}

  void join_queues() override {
    if (order_) place_.enter(std::move(order_));
  }
  void leave_queues() noexcept override { place_.leave(); }
  /// Pool thread: it has opened a pipe or a device, whose other end may be a later job.
  void stand_aside() noexcept {
    this->tell_loop(TaskInit([this] { place_.stand_aside(); }));
  }

  /// A longer system call would make a cancellation wait.
  static constexpr std::size_t largest_transfer = std::size_t{8} << 20;

  [[noreturn]] void fail_with(int code) const { throw os_error(code, this->describe()); }

  /// Makes a system call, and throws if it fails.
  template <class F>
  auto checked(const F& call) const {
    const auto result = uninterrupted(call);
    if (result < 0) fail_with(errno);
    return result;
  }

  /// Repeats a read or a write until it has moved some bytes or met the end.
  template <class F>
  std::size_t transfer(int descriptor, short events, const F& call) {
    while (!this->cancelled()) {
      const ssize_t count = uninterrupted(call);
      if (count >= 0) return static_cast<std::size_t>(count);
      if (errno != EAGAIN) fail_with(errno);
      wait_for(descriptor, events);
    }
    fail_with(ECANCELED);
  }

  void wait_for(int descriptor, short events) {
    this->mark_waiting_outside();
    if (const int error = interruption_.wait_for(descriptor, events); error != 0) fail_with(error);
  }

  OpenFile open_for_reading(const std::filesystem::path& path) const {
    // Without O_NONBLOCK, opening a pipe would wait for a writer, beyond the reach of `cancel`.
    const auto attempt = [&] {
      return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    };
    Descriptor file(checked([&] {
      int number = attempt();
      // Another process has a lease on the file, and has been told to give it up.
      for (; number < 0 && errno == EWOULDBLOCK && !this->cancelled(); number = attempt())
        usleep(1000);
      return number;
    }));
    struct stat status{};
    checked([&] { return fstat(file.get(), &status); });
    if (S_ISDIR(status.st_mode)) fail_with(EISDIR);
    return {std::move(file), path, to_info(status)};
  }

  /// A pipe that has had no writer yet reads as ended, but does not poll as ready.
  void wait_for_writer(const OpenFile& file) {
    if (file.info.type == std::filesystem::file_type::fifo) wait_for(file.descriptor.get(), POLLIN);
  }

 private:
  void interrupt() noexcept override { interruption_.interrupt(); }

  Interruption interruption_;
  std::shared_ptr<JobOrder> order_;
  JobOrder::Place place_;
};

/// A job on one path.
template <class T>
class PathJob : public FileJob<T> {
 public:
  PathJob(const char* operation, std::filesystem::path file_path, bool exclusive = false)
      : FileJob<T>(exclusive), path(std::move(file_path)), operation_(operation) {
    std::error_code none;
    if (path.is_relative()) folder_ = std::filesystem::current_path(none);
  }

  std::string describe() const final { return describe_file_operation(operation_, path); }

  /// The path as it was meant at the call, whatever the working directory is now.
  std::filesystem::path whole_path() const { return folder_ / path; }

  const std::filesystem::path path;

 protected:
  /// Pool thread. A process can be in a folder that it cannot reach by name.
  std::filesystem::path reachable_path() const {
    return !folder_.empty() && faccessat(AT_FDCWD, folder_.c_str(), X_OK, AT_EACCESS) == 0
               ? whole_path()
               : path;
  }

 private:
  std::filesystem::path folder_;
  const char* operation_;
};

}  // namespace tickloop::detail
