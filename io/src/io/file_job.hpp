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
  /// True for a pipe, a terminal or the like, which is polled instead of blocking a thread.
  bool is_stream = false;
  /// The absolute path of a named pipe that is opened for writing but has no reader yet.
  std::filesystem::path awaited{};
  Sharing sharing = Sharing::none;
  /// The error from opening the file, or 0.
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

/// The queues that order the file operations of all the `Io`s of one loop. Loop thread only.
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

/// Makes `path` absolute, so that a later change of working directory does not affect it.
inline std::string whole_path_of(const std::filesystem::path& path) {
  std::array<char, PATH_MAX> directory;
  if (path.is_absolute() || getcwd(directory.data(), directory.size()) == nullptr)
    return path.native();
  const std::string_view start = directory.data();
  std::string whole;
  whole.reserve(start.size() + 1 + path.native().size());
  return std::move(whole.append(start).append(start == "/" ? "" : "/").append(path.native()));
}

/// Pool thread. Returns `whole`, which is `whole_path_of(path)`, or the relative path if the
/// process cannot reach its working directory by name.
inline const std::string& reachable(const std::string& whole, const std::filesystem::path& path) {
  const std::string directory = whole.substr(0, whole.size() - path.native().size());
  return directory.empty() || may_access(directory.c_str(), X_OK) ? whole : path.native();
}

/// Returns false, and sets `errno`, on failure. Some file systems cannot sync a directory alone, so
/// the whole file system is synced instead.
inline bool sync_open_directory(int directory) noexcept {
  return uninterrupted([&] { return fsync(directory); }) == 0 ||
         (errno == EINVAL && syncfs(directory) == 0);
}

FileInfo to_info(const struct stat& status) noexcept;

template <class T>
class FileJob : public PoolJobOf<T> {
 public:
  /// Makes the job wait for its turn in `order`. Call before submitting the job.
  void keep_order(std::shared_ptr<Turnstile> order) noexcept { order_ = std::move(order); }

 protected:
  explicit FileJob(Use use) noexcept : place_(use), writes_(use >= Use::change) {}

  bool writes() const noexcept final { return writes_; }
  void join_queues() override {
    if (order_) place_.enter(std::move(order_), *this);
  }
  void leave_queues() noexcept override { place_.leave(); }

  /// A larger read or write would delay cancellation.
  static constexpr std::size_t largest_transfer = std::size_t{8} << 20;

  [[noreturn]] void fail_with(int code) const { throw os_error(code, this->describe()); }

  /// Makes a system call, and throws if it fails.
  template <class F>
  auto checked(const F& call) const {
    const auto result = uninterrupted(call);
    if (result < 0) fail_with(errno);
    return result;
  }

  /// Makes one read or write call. Throws if the job has been cancelled.
  template <class F>
  std::size_t transfer(const F& call) const {
    if (this->cancelled()) fail_with(ECANCELED);
    return static_cast<std::size_t>(checked(call));
  }

  /// The result has no `path`.
  OpenFile open_file(const char* path, int flags) const {
    // Without O_NONBLOCK, opening a pipe would block until its other end opens, and could not be
    // cancelled.
    const auto attempt = [&] {
      return open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    };
    Descriptor file(uninterrupted(attempt));
    // Retry while another process has a lease on the file. The kernel has asked it to release that.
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
  const bool writes_;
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

  /// The path, made absolute with the working directory at the time of the call.
  const std::string& whole_path() const noexcept { return whole_.empty() ? path.native() : whole_; }

  const std::filesystem::path path;

 protected:
  const std::string& reachable_path() const { return reachable(whole_path(), path); }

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
