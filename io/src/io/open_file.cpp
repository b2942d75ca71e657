// Opens a `File` on a descriptor, and reads and changes it.
#include <sys/uio.h>
#include <sys/vfs.h>

#include "files/file_core.hpp"
#include "files/read_chunks.hpp"
#include "io/file_job.hpp"
#include "io/replaced_files.hpp"

namespace tickloop {
namespace detail {
namespace {

/// The state that a file shares with its jobs, which may outlive the loop.
struct SharedFile : OpenFile {
  /// Whether the descriptor has O_APPEND. Used only by the one batch that is being written.
  bool appends = false;
  /// Null unless the file is open for writing.
  ReplacedFiles::Flag is_replaced;
};

class ReadRange final : public FileJob<std::string> {
 public:
  ReadRange(std::shared_ptr<SharedFile> file, FileRead&& read, Priority urgency)
      : FileJob(Use::read), file_(std::move(file)), read_(std::move(read)) {
    result_ = std::move(read_.buffer);
    keep_order(std::move(read_.order));
    priority = urgency;
  }

  std::string describe() const override {
    return describe_file_operation(read_.operation, file_->path);
  }

 private:
  void work() override {
    std::string& bytes = *result_;
    const int descriptor = file_->descriptor.get();
    if (read_.pipe && read_.pipe->fill(descriptor, read_.offset, read_.length).bytes != 0) return;
    std::size_t size = 0;
    while (size < read_.length) {
      // Grow the buffer in steps, so that a generous length costs no more than the file holds.
      const std::size_t room =
          std::min(read_.length - size, std::clamp(size, std::size_t{1} << 20, largest_transfer));
      if (bytes.size() < size + room) bytes.resize(size + room);
      const std::size_t count = transfer([&] {
        return read_.offset
                   ? pread(descriptor, &bytes[size], room, static_cast<off_t>(*read_.offset + size))
                   : ::read(descriptor, &bytes[size], room);
      });
      size += count;
      if (count == 0 || !read_.offset) break;
    }
    bytes.resize(size);
  }

  std::shared_ptr<SharedFile> file_;
  FileRead read_;
};

class ApplyChanges final : public FileJob<Applied> {
 public:
  ApplyChanges(std::shared_ptr<SharedFile> file, std::vector<FileChange> changes)
      : FileJob(Use::change), file_(std::move(file)), changes_(std::move(changes)) {}

  std::string describe() const override { return describe_file_operation("write to", file_->path); }

 private:
  void work() override {
    Applied& applied = result_.emplace();
    if (file_->is_replaced && *file_->is_replaced) applied.error = ESTALE;
    while (applied.count < changes_.size() && applied.error == 0) {
      const FileChange& change = changes_[applied.count];
      if (change.kind == FileChange::Kind::append) {
        append(applied);
        continue;
      }
      applied.error = change.kind == FileChange::Kind::write_at ? write_at(change) : error_of([&] {
        return ftruncate(descriptor(), static_cast<off_t>(change.offset));
      });
      applied.count += applied.error == 0 ? 1 : 0;
    }
  }

  int descriptor() const noexcept { return file_->descriptor.get(); }

  template <class F>
  static int error_of(const F& call) noexcept {
    return uninterrupted(call) < 0 ? errno : 0;
  }

  /// O_APPEND is the only way to append that every file system honours. It also overrides the
  /// offset of `pwrite`, so a file that takes both kinds of change switches between them.
  int set_appending(bool appends) const noexcept {
    if (file_->appends == appends || file_->info.type != std::filesystem::file_type::regular)
      return 0;
    if (fcntl(descriptor(), F_SETFL, O_NONBLOCK | (appends ? O_APPEND : 0)) != 0) return errno;
    file_->appends = appends;
    return 0;
  }

  int write_at(const FileChange& change) const noexcept {
    if (const int error = set_appending(false)) return error;
    for (std::size_t done = 0; done < change.bytes.size();) {
      const ssize_t count = uninterrupted([&] {
        return pwrite(descriptor(), &change.bytes[done], change.bytes.size() - done,
                      static_cast<off_t>(change.offset + done));
      });
      if (count <= 0) return count < 0 ? errno : ENOSPC;
      done += static_cast<std::size_t>(count);
    }
    return 0;
  }

  /// Writes a run of appends in one call. Each call begins and ends with a whole record, unless the
  /// disk fills.
  void append(Applied& applied) const {
    constexpr std::size_t most_parts = 1024;
    std::vector<iovec> parts;
    for (std::size_t next = applied.count;
         next < changes_.size() && changes_[next].kind == FileChange::Kind::append &&
         parts.size() < most_parts;
         ++next)
      parts.push_back(
          {const_cast<char*>(changes_[next].bytes.data()), changes_[next].bytes.size()});
    applied.error = set_appending(true);
    if (applied.error != 0) return;
    std::size_t torn = 0;
    for (std::span rest(parts); !rest.empty();) {
      const ssize_t count = uninterrupted(
          [&] { return writev(descriptor(), rest.data(), static_cast<int>(rest.size())); });
      if (count < 0 || (count == 0 && std::ranges::any_of(rest, &iovec::iov_len))) {
        applied.error = count < 0 ? errno : ENOSPC;
        return cut_off(static_cast<off_t>(torn));
      }
      auto left = static_cast<std::size_t>(count);
      for (; !rest.empty() && left >= rest[0].iov_len;
           rest = rest.subspan(1), ++applied.count, torn = 0)
        left -= rest[0].iov_len;
      if (left != 0)
        rest[0] = {static_cast<char*>(rest[0].iov_base) + left, rest[0].iov_len - left};
      torn += left;
    }
  }

  /// Removes the `torn` bytes of a partly written record, unless another program has appended
  /// since.
  void cut_off(off_t torn) const noexcept {
    struct stat status{};
    const off_t end = lseek(descriptor(), 0, SEEK_CUR);
    if (torn != 0 && fstat(descriptor(), &status) == 0 && status.st_size == end)
      error_of([&] { return ftruncate(descriptor(), end - torn); });
  }

  std::shared_ptr<SharedFile> file_;
  std::vector<FileChange> changes_;
};

class SyncFile final : public FileJob<void> {
 public:
  explicit SyncFile(std::shared_ptr<SharedFile> file)
      : FileJob(Use::change), file_(std::move(file)) {}

  std::string describe() const override { return describe_file_operation("sync", file_->path); }

 private:
  // A device such as /dev/null has nothing to sync.
  void work() override {
    if (file_->info.type != std::filesystem::file_type::character)
      checked([&] { return fdatasync(file_->descriptor.get()); });
  }

  std::shared_ptr<SharedFile> file_;
};

/// Closing can block, for example to write cached changes or to free a removed file. A network file
/// system also reports failed writes then.
class CloseFile final : public FileJob<void> {
 public:
  CloseFile(Descriptor descriptor, std::filesystem::path path)
      : FileJob(Use::change), descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  std::string describe() const override { return describe_file_operation("close", path_); }

 private:
  void work() override {
    if (descriptor_.valid() && ::close(descriptor_.release()) != 0 && errno != EINTR)
      fail_with(errno);
  }

  Descriptor descriptor_;
  std::filesystem::path path_;
};

class RealFile final : public FileCore {
 public:
  RealFile(std::shared_ptr<IoCore> io, SharedFile opened, OpenOptions open_options,
           std::shared_ptr<Turnstile> order, Site site)
      : FileCore(opened.path, opened.info, open_options, std::move(order), &io->writes, site),
        io_(std::move(io)),
        file_(std::make_shared<SharedFile>(std::move(opened))) {
    if (!file_->is_stream) return;
    stream = file_->to_stream(*io_, site);
    stream->set_limits({.max_queued = unlimited});
  }

 private:
  template <class Job>
  Promise<typename Job::Result> start(std::unique_ptr<Job> job, const std::stop_token& stop,
                                      Site site) {
    return io_->start_file_job(std::move(job), io_->attached() ? 0 : ECANCELED, stop, site);
  }

  Promise<std::string> start_read(FileRead&& read, const std::stop_token& stop,
                                  Site site) override {
    return start(std::make_unique<ReadRange>(file_, std::move(read), options.priority), stop, site);
  }

  std::optional<std::string> read_piece_now(std::uint64_t offset, std::size_t length) override {
    if (paths_order && paths_order->is_changing()) return std::nullopt;
    std::string bytes(length, '\0');
    const ssize_t count = uninterrupted([&] {
      return pread(file_->descriptor.get(), bytes.data(), length, static_cast<off_t>(offset));
    });
    if (count < 0) throw os_error(errno, describe_file_operation("send_file", path));
    bytes.resize(static_cast<std::size_t>(count));
    return bytes;
  }

  Promise<Applied> apply(std::vector<FileChange> changes, Site site) override {
    return start(std::make_unique<ApplyChanges>(file_, std::move(changes)), {}, site);
  }

  Promise<void> start_sync(Site site) override {
    return start(std::make_unique<SyncFile>(file_), {}, site);
  }

  Promise<void> start_close(bool is_last, Site site) override {
    if (!file_) return Promise<void>::resolve();
    // While a read still uses the descriptor, closing a duplicate reports the same errors.
    Descriptor closing = is_last && file_.use_count() == 1
                             ? std::move(file_->descriptor)
                             : Descriptor(fcntl(file_->descriptor.get(), F_DUPFD_CLOEXEC, 0));
    return start(std::make_unique<CloseFile>(std::move(closing), path), {}, site);
  }

  // Jobs that are under way keep their own reference to the descriptor.
  void release() noexcept override { file_.reset(); }

  std::shared_ptr<IoCore> io_;
  /// Null once the file is closed.
  std::shared_ptr<SharedFile> file_;
};

class OpenPath final : public PathJob<File> {
 public:
  /// `slot` is null except for `read_chunks`, whose reads share one turnstile entry.
  OpenPath(std::filesystem::path file, OpenOptions options, std::shared_ptr<IoCore> io,
           std::shared_ptr<ReaderSlots::Slot> slot)
      : PathJob("open", std::move(file),
                options.truncate   ? Use::overwrite
                : options.writes() ? Use::change
                                   : Use::read),
        options_(options),
        is_chunked_(slot != nullptr),
        io_(std::move(io)),
        slot_(std::move(slot)) {
    priority = options.priority;
  }

 private:
  void work() override {
    const std::filesystem::path file = reachable_path();
    int flags = O_RDONLY;
    if (options_.writes()) {
      // Open a pipe write-only. If we could also read it, we would never see its reader close.
      struct stat status{};
      const bool only_writes = ::stat(file.c_str(), &status) == 0 &&
                               (S_ISFIFO(status.st_mode) || !may_access(file.c_str(), R_OK));
      flags = (only_writes ? O_WRONLY : O_RDWR) | (options_.create ? O_CREAT : 0) |
              (options_.exclusive ? O_CREAT | O_EXCL : 0) | (options_.truncate ? O_TRUNC : 0) |
              (options_.append ? O_APPEND : 0);
    }
    opened_ = {open_file(file.c_str(), flags), options_.append};
    if (opened_.error != 0) return fail_with_code(opened_.error);
    opened_.path = path;
    if (struct stat status{};
        writes() && !opened_.is_stream && fstat(opened_.descriptor.get(), &status) == 0)
      opened_.is_replaced = ReplacedFiles::watch(status, whole_path());
    // A file system without blocks, such as /proc, does not report true sizes.
    if (struct statfs system{};
        is_chunked_ &&
        (opened_.info.type != std::filesystem::file_type::regular ||
         (opened_.info.size == 0 &&
          (fstatfs(opened_.descriptor.get(), &system) != 0 || system.f_blocks == 0))))
      opened_.info.size = unlimited;
  }

  File take_result() override {
    return file_handle(
        new RealFile(io_, std::move(opened_), options_, std::move(paths_order_), site()));
  }

  void join_queues() override {
    if (!is_chunked_) paths_order_ = FileQueues::of_this_loop().paths.of(whole_path());
    if (slot_) slot_->hold_back(*this);
    PathJob::join_queues();
  }
  void leave_queues() noexcept override {
    if (const auto slot = std::move(slot_); slot && slot->linked()) slot->leave();
    PathJob::leave_queues();
  }

  OpenOptions options_;
  const bool is_chunked_;
  SharedFile opened_;
  std::shared_ptr<Turnstile> paths_order_;
  std::shared_ptr<IoCore> io_;
  std::shared_ptr<ReaderSlots::Slot> slot_;
};

}  // namespace
}  // namespace detail

Promise<void> Io::start_chunks(Path path, detail::ChunkHandler on_chunk, std::size_t chunk_bytes,
                               const std::stop_token& stop, Site site) {
  if (chunk_bytes == 0) return detail::refuse_empty_chunks(site);
  const auto slot =
      std::make_shared<detail::ReaderSlots::Slot>(detail::FileQueues::of_this_loop().reader_slots);
  Promise<File> opening =
      detail::start_on_path<detail::OpenPath>(*core_, stop, site, path, OpenOptions(), core_, slot);
  return detail::feed_chunks(
      std::move(opening), detail::FileQueues::of_this_loop().paths.of(detail::whole_path_of(path)),
      slot, std::move(on_chunk), chunk_bytes, stop, site);
}

Promise<File> Io::start_open(Path path, OpenOptions options, const std::stop_token& stop,
                             Site site) {
  return detail::start_on_path<detail::OpenPath>(*core_, stop, site, std::move(path), options,
                                                 core_, nullptr);
}

}  // namespace tickloop
