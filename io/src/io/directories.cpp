// The jobs that read and change directories, and `stat`.
#include <dirent.h>

#include "io/file_job.hpp"
#include "io/replaced_files.hpp"
#include "pool/await_at.hpp"

namespace tickloop {
namespace detail {
namespace {

std::filesystem::file_type type_of(mode_t mode) noexcept {
  using enum std::filesystem::file_type;
  return S_ISREG(mode)    ? regular
         : S_ISDIR(mode)  ? directory
         : S_ISLNK(mode)  ? symlink
         : S_ISFIFO(mode) ? fifo
         : S_ISCHR(mode)  ? character
         : S_ISBLK(mode)  ? block
         : S_ISSOCK(mode) ? socket
                          : unknown;
}

class StatFile final : public PathJob<FileInfo> {
 public:
  explicit StatFile(std::filesystem::path file) : PathJob("stat", std::move(file)) {}

 private:
  void work() override {
    struct stat status{};
    const auto ask = [&](const std::string& file) {
      return uninterrupted([&] { return ::stat(file.c_str(), &status); }) == 0 ? 0 : errno;
    };
    int error = ask(whole_path());
    if (error == EACCES) error = ask(reachable_path());
    if (error != 0) return fail_with_code(error);
    result_ = to_info(status);
  }
};

class ChangeDirectory final : public PathJob<void> {
 public:
  /// A rename waits for its turn on both paths.
  ChangeDirectory(std::filesystem::path file, DirectoryChange change,
                  const std::filesystem::path& to)
      : PathJob(name_of(change), std::move(file), Use::change), change_(change), to_(to) {
    if (change != DirectoryChange::rename) return;
    whole_to_ = whole_path_of(to);
    PathOrders& orders = FileQueues::of_this_loop().paths;
    if (std::shared_ptr<Turnstile> order = orders.of(whole_to_); order != orders.of(whole_path()))
      targets_order_ = std::move(order);
  }

  std::string describe() const override {
    return PathJob::describe() + (to_.empty() ? "" : describe_file_operation(" to", to_));
  }

 private:
  void work() override {
    const std::filesystem::path file = reachable_path();
    std::error_code error;
    if (change_ == DirectoryChange::make_directory)
      checked([&] { return mkdir(file.c_str(), 0777); });
    if (change_ == DirectoryChange::make_directories) create_directories(file, error);
    if (change_ == DirectoryChange::rename) rename(file);
    if (change_ == DirectoryChange::remove) checked([&] { return std::remove(file.c_str()); });
    if (change_ == DirectoryChange::sync) sync(file);
    if (error) fail_with(error.value());
  }

  void rename(const std::filesystem::path& file) const {
    struct stat old{};
    struct stat now{};
    const std::string& target = reachable(whole_to_.native(), to_);
    const bool existed = lstat(target.c_str(), &old) == 0;
    checked([&] { return ::rename(file.c_str(), target.c_str()); });
    if (existed && lstat(target.c_str(), &now) == 0 && now.st_ino != old.st_ino)
      ReplacedFiles::note(old, whole_to_);
  }

  void sync(const std::filesystem::path& file) const {
    const Descriptor directory(
        checked([&] { return open(file.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); }));
    if (!sync_open_directory(directory.get())) fail_with(errno);
  }

  void join_queues() override {
    PathJob::join_queues();
    if (targets_order_) targets_place_.enter(std::move(targets_order_), *this);
  }
  void leave_queues() noexcept override {
    PathJob::leave_queues();
    targets_place_.leave();
  }

  DirectoryChange change_;
  std::filesystem::path to_;
  std::filesystem::path whole_to_;
  std::shared_ptr<Turnstile> targets_order_;
  Turnstile::Entry targets_place_{Use::change};
};

struct OpenDirectory {
  std::filesystem::path path;
  std::filesystem::path whole_path;
  std::unique_ptr<DIR, int (*)(DIR*)> stream{nullptr, closedir};
};

class ListMore final : public FileJob<std::vector<DirectoryEntry>> {
 public:
  explicit ListMore(std::shared_ptr<OpenDirectory> directory)
      : FileJob(Use::read), directory_(std::move(directory)) {}

  std::string describe() const override {
    return describe_file_operation("list", directory_->path);
  }

 private:
  void work() override {
    constexpr std::size_t most = 512;
    if (!directory_->stream) {
      checked([this] {
        directory_->stream.reset(
            opendir(reachable(directory_->whole_path.native(), directory_->path).c_str()));
        return directory_->stream ? 0 : -1;
      });
    }
    for (std::vector<DirectoryEntry>& entries = result_.emplace(); entries.size() < most;) {
      const dirent* entry = nullptr;
      checked([&] {
        errno = 0;
        // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this job's
        entry = readdir(directory_->stream.get());
        return entry == nullptr && errno != 0 ? -1 : 0;
      });
      if (entry == nullptr) break;
      const std::string name = static_cast<const char*>(entry->d_name);
      if (name == "." || name == "..") continue;
      struct stat status{.st_mode = static_cast<mode_t>(DTTOIF(entry->d_type))};
      // Some file systems do not report the type.
      if (entry->d_type == DT_UNKNOWN)
        fstatat(dirfd(directory_->stream.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
      entries.push_back({name, type_of(status.st_mode)});
    }
  }

  std::shared_ptr<OpenDirectory> directory_;
};

AsyncGenerator<DirectoryEntry> list_dir(std::shared_ptr<IoCore> io, std::filesystem::path path,
                                        std::filesystem::path whole_path, Site site) {
  const int error = path_error(path);
  for (const auto directory =
           std::make_shared<OpenDirectory>(OpenDirectory{std::move(path), std::move(whole_path)});
       ;) {
    auto job = std::make_unique<ListMore>(directory);
    if (error == 0 && !directory->stream)
      job->keep_order(FileQueues::of_this_loop().paths.of(directory->whole_path));
    AwaitAt listed(io->start_file_job(std::move(job), error, {}, site), site);
    const std::vector<DirectoryEntry> entries = co_await listed;
    if (entries.empty()) co_return;
    for (const DirectoryEntry& entry : entries) co_yield entry;
  }
}

}  // namespace

FileInfo to_info(const struct stat& status) noexcept {
  const mode_t mode = status.st_mode;
  constexpr std::int64_t farthest_second = 9'000'000'000;
  const auto since_epoch = std::chrono::seconds(std::clamp<std::int64_t>(
                               status.st_mtim.tv_sec, -farthest_second, farthest_second)) +
                           Duration(status.st_mtim.tv_nsec);
  return {type_of(mode), static_cast<std::uint64_t>(status.st_size),
          std::chrono::system_clock::time_point(
              std::chrono::floor<std::chrono::system_clock::duration>(since_epoch)),
          static_cast<std::filesystem::perms>(mode & 07777)};
}

}  // namespace detail

Promise<FileInfo> Io::start_stat(Path path, const std::stop_token& stop, Site site) {
  return detail::start_on_path<detail::StatFile>(*core_, stop, site, std::move(path));
}

AsyncGenerator<DirectoryEntry> Io::start_list(Path path, Site site) {
  check_usable();
  return detail::list_dir(core_, path, detail::whole_path_of(path), site);
}

Promise<void> Io::start_change(Change change, Path path, Path to, const std::stop_token& stop,
                               Site site) {
  const auto what = [&] { return detail::describe_file_operation("rename to", to); };
  if (const int error = change == Change::rename ? detail::path_error(to) : 0; error != 0)
    return detail::fail_later<void>(detail::failure_of(error, what), site);
  return detail::start_on_path<detail::ChangeDirectory>(*core_, stop, site, std::move(path), change,
                                                        to);
}

}  // namespace tickloop
