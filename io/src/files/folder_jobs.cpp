#include "files/folder_jobs.hpp"

#include "pool/await_at.hpp"

namespace tickloop::detail {
namespace {

template <class F>
int error_of_call(const F& call) noexcept {
  return uninterrupted(call) < 0 ? errno : 0;
}

/// It waits for its turn on both paths.
class Rename final : public PathJob<void> {
 public:
  Rename(std::filesystem::path from, const std::filesystem::path& to)
      : PathJob("rename", std::move(from), true), to_(to), whole_to_(whole_path_of(to)) {
    PathOrders& orders = FileQueues::of_this_loop().paths;
    if (std::shared_ptr<Turnstile> order = orders.of(whole_to_); order != orders.of(whole_path()))
      targets_order_ = std::move(order);
  }

  std::string describe() const override {
    return PathJob::describe() + describe_file_operation(" to", to_);
  }

 private:
  bool writes() const noexcept override { return true; }
  void work() override {
    checked([&] { return ::rename(reachable_path().c_str(), whole_to_.c_str()); });
  }

  void join_queues() override {
    PathJob::join_queues();
    if (targets_order_) targets_place_.enter(std::move(targets_order_), *this);
  }
  void leave_queues() noexcept override {
    PathJob::leave_queues();
    targets_place_.leave();
  }

  std::filesystem::path to_;
  std::filesystem::path whole_to_;
  std::shared_ptr<Turnstile> targets_order_;
  Turnstile::Place targets_place_{true};
};

struct OpenFolder {
  std::filesystem::path path;
  std::filesystem::path whole_path;
  std::unique_ptr<DIR, int (*)(DIR*)> stream{nullptr, closedir};
};

class ListMore final : public FileJob<std::vector<DirectoryEntry>> {
 public:
  explicit ListMore(std::shared_ptr<OpenFolder> folder)
      : FileJob(false), folder_(std::move(folder)) {}

  std::string describe() const override { return describe_file_operation("list", folder_->path); }

 private:
  void work() override {
    constexpr std::size_t most = 512;
    if (!folder_->stream) {
      checked([this] {
        folder_->stream.reset(opendir(folder_->whole_path.c_str()));
        return folder_->stream ? 0 : -1;
      });
    }
    for (std::vector<DirectoryEntry>& entries = result_.emplace(); entries.size() < most;) {
      const dirent* entry = nullptr;
      checked([&] {
        errno = 0;
        // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this job's
        entry = readdir(folder_->stream.get());
        return entry == nullptr && errno != 0 ? -1 : 0;
      });
      if (entry == nullptr) break;
      const std::string name = static_cast<const char*>(entry->d_name);
      if (name == "." || name == "..") continue;
      struct stat status{.st_mode = static_cast<mode_t>(DTTOIF(entry->d_type))};
      // Some file systems do not tell.
      if (entry->d_type == DT_UNKNOWN)
        fstatat(dirfd(folder_->stream.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
      entries.push_back({name, type_of(status.st_mode)});
    }
  }

  std::shared_ptr<OpenFolder> folder_;
};

}  // namespace

int make_folder(const std::filesystem::path& path) {
  return error_of_call([&] { return mkdir(path.c_str(), 0777); });
}

int make_folders(const std::filesystem::path& path) {
  std::error_code error;
  create_directories(path, error);
  return error.value();
}

int remove_entry_at(const std::filesystem::path& path) {
  return error_of_call([&] { return std::remove(path.c_str()); });
}

int sync_folder_at(const std::filesystem::path& path) {
  const Descriptor folder(
      uninterrupted([&] { return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); }));
  const int error = folder.valid() ? error_of_call([&] { return fsync(folder.get()); }) : errno;
  // Some file systems sync a folder only with all the rest.
  return error == EINVAL && folder.valid() ? error_of_call([&] { return syncfs(folder.get()); })
                                           : error;
}

Promise<void> rename_in_order(IoCore& io, std::filesystem::path from,
                              const std::filesystem::path& to, const std::stop_token& stop,
                              Site site) {
  if (const int error = path_error(to); error != 0)
    return fail_later<void>(
        failure_of(error, [&] { return describe_file_operation("rename to", to); }), site);
  return start_on_path<Rename>(io, stop, site, std::move(from), to);
}

AsyncGenerator<DirectoryEntry> list_folder(std::shared_ptr<IoCore> io, std::filesystem::path path,
                                           std::filesystem::path whole_path, Site site) {
  const int error = path_error(path);
  for (const auto folder =
           std::make_shared<OpenFolder>(OpenFolder{std::move(path), std::move(whole_path)});
       ;) {
    auto job = std::make_unique<ListMore>(folder);
    if (error == 0 && !folder->stream)
      job->keep_order(FileQueues::of_this_loop().paths.of(folder->whole_path));
    AwaitAt listed(io->start_file_job(std::move(job), error, {}, site), site);
    const std::vector<DirectoryEntry> entries = co_await listed;
    if (entries.empty()) co_return;
    for (const DirectoryEntry& entry : entries) co_yield entry;
  }
}

}  // namespace tickloop::detail
