// What the jobs of the file lane have in common: errors that name the path, and their order.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "files/paths.hpp"
#include "files/reader_slots.hpp"
#include "pipes/named_pipe.hpp"
#include "tickloop/io.hpp"

namespace tickloop::detail {

struct OpenFile {
  Descriptor descriptor{};
  std::filesystem::path path{};
  FileInfo info{};
  /// A pipe, a terminal or the like, which the poller waits for in place of a thread.
  bool is_stream = false;
  /// For a named pipe that is to be written to, and has no reader yet: its whole path.
  std::filesystem::path awaited{};
  Sharing sharing = Sharing::none;
  /// Why it could not be opened, or 0.
  int error = 0;

  /// Loop thread.
  Stream to_stream(IoCore& io, Site site, std::shared_ptr<void> turn = nullptr) {
    auto pipe =
        std::make_unique<NamedPipe>(describe_file_operation("the file", path), awaited, io, site);
    pipe->turn = std::move(turn);
    if (descriptor.valid()) pipe->adopt(std::move(descriptor), sharing);
    return Stream(std::move(pipe), site);
  }
};

/// What the file operations of all the `Io`s of one loop wait in. Loop thread only.
class FileQueues final : LoopResource {
 public:
  /// Made on first use, and deleted with the loop.
  static FileQueues& of_this_loop() {
    return current != nullptr ? *current : *(current = new FileQueues);
  }

  PathOrders paths;
  const std::shared_ptr<ReaderSlots> reader_slots = std::make_shared<ReaderSlots>();

 private:
  FileQueues() { attach(Site(), false); }

  std::string describe() const override { return "file operations"; }
  void on_loop_destroyed() noexcept override { delete std::exchange(current, nullptr); }
  void on_shutdown() noexcept override {}

  static inline constinit thread_local FileQueues* current = nullptr;
};

/// The path as it is meant now, whatever the working directory is later.
inline std::string whole_path_of(const std::filesystem::path& path) {
  std::array<char, PATH_MAX> directory;
  if (path.is_absolute() || getcwd(directory.data(), directory.size()) == nullptr)
    return path.native();
  const std::string_view start = directory.data();
  std::string whole;
  whole.reserve(start.size() + 1 + path.native().size());
  return std::move(whole.append(start).append(start == "/" ? "" : "/").append(path.native()));
}

FileInfo to_info(const struct stat& status) noexcept;

template <class T>
class FileJob : public PoolJobOf<T> {
 public:
  /// Before it is submitted. Makes it wait for its turn in `order`.
  void keep_order(std::shared_ptr<Turnstile> order) noexcept { order_ = std::move(order); }

 protected:
  explicit FileJob(Use use) noexcept : place_(use) {}

  void join_queues() override {
    if (order_) place_.enter(std::move(order_), *this);
  }
  void leave_queues() noexcept override { place_.leave(); }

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

  /// One read or write, unless the job has been cancelled.
  template <class F>
  std::size_t transfer(const F& call) const {
    if (this->cancelled()) fail_with(ECANCELED);
    return static_cast<std::size_t>(checked(call));
  }

  /// The result has no `path`.
  OpenFile open_file(const char* path, int flags) const {
    // Without O_NONBLOCK, opening a pipe would wait for its other end, beyond the reach of
    // `cancel`.
    const auto attempt = [&] {
      return open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    };
    Descriptor file(uninterrupted(attempt));
    // Another process has a lease on the file, and has been told to give it up.
    for (; !file.valid() && errno == EWOULDBLOCK && !this->cancelled();
         file = Descriptor(uninterrupted(attempt)))
      usleep(1000);
    struct stat status{};
    if (const int error = errno; !file.valid()) {
      if (error != ENXIO || ::stat(path, &status) != 0 || !S_ISFIFO(status.st_mode))
        return {.error = error};
      return {{}, {}, to_info(status), true, path};
    }
    checked([&] { return fstat(file.get(), &status); });
    if (S_ISDIR(status.st_mode)) fail_with(EISDIR);
    const bool is_stream =
        S_ISFIFO(status.st_mode) || (S_ISCHR(status.st_mode) && can_be_polled(file.get()));
    return {std::move(file), {}, to_info(status), is_stream};
  }

  Turnstile::Entry place_;

 private:
  std::shared_ptr<Turnstile> order_;
};

/// A job on one path.
template <class T>
class PathJob : public FileJob<T> {
 public:
  PathJob(const char* operation, std::filesystem::path file_path, Use use = Use::read)
      : FileJob<T>(use),
        path(std::move(file_path)),
        whole_(path.is_relative() ? whole_path_of(path) : std::string()),
        operation_(operation) {}

  std::string describe() const override { return describe_file_operation(operation_, path); }

  /// The path as it was meant at the call, whatever the working directory is now.
  const std::string& whole_path() const noexcept { return whole_.empty() ? path.native() : whole_; }

  const std::filesystem::path path;

 protected:
  /// Pool thread. A process can be in a directory that it cannot reach by name.
  const std::string& reachable_path() const {
    const std::string directory =
        whole_path().substr(0, whole_path().size() - path.native().size());
    return directory.empty() || may_access(directory.c_str(), X_OK) ? whole_path() : path.native();
  }

  void join_queues() override {
    FileQueues::of_this_loop().paths.enter(this->place_, *this, whole_path());
  }

 private:
  const std::string whole_;
  const char* operation_;
};

/// Starts a job after the earlier ones on its path that it conflicts with.
template <class Job, class... Args>
auto start_on_path(IoCore& io, const std::stop_token& stop, Site site, std::filesystem::path path,
                   Args&&... args) {
  io.check_usable();
  const int error = path_error(path);
  auto job = std::make_unique<Job>(std::move(path), std::forward<Args>(args)...);
  return io.start_file_job(std::move(job), error, stop, site);
}

}  // namespace tickloop::detail
