#include "simulated/disk.hpp"

#include <stdexcept>

#include "files/file_core.hpp"
#include "files/file_job.hpp"
#include "files/read_chunks.hpp"
#include "pool/await_at.hpp"
#include "simulated/network_model.hpp"

namespace tickloop::detail {
namespace {

FileInfo info_of(const Inode& node) {
  using std::filesystem::file_type;
  return {node.is_folder ? file_type::directory : file_type::regular, node.content.size(),
          std::chrono::system_clock::time_point(
              std::chrono::floor<std::chrono::system_clock::duration>(node.modified)),
          static_cast<std::filesystem::perms>(node.is_folder ? 0755 : 0644)};
}

}  // namespace

/// It owns itself until it has settled its promise.
class Disk::Operation final : LoopResource, public Gated, public CancellableWait {
 public:
  Operation(Disk& disk, Kind kind, std::string what, PromiseState& promise,
            std::function<void()> work, Site site)
      : what_(std::move(what)),
        promise_(&promise),
        work_(std::move(work)),
        delay_((kind == Kind::syncs ? disk.options_.sync_latency : disk.options_.latency)
                   .sample(disk.host_.network.random)),
        site_(site),
        turns_{JobOrder::Place(*this, kind != Kind::reads), JobOrder::Place(*this, true)} {
    attach(site, true);
    place_.item = this;
    disk.operations_.push_back(place_);
    if (kind <= Kind::reads_on) join_current_owner(false);
  }
  ~Operation() {
    place_.unlink();
    clear_timer(timer_);
  }

  void start(Orders orders, const std::stop_token& stop) {
    if (orders[0]) turns_[0].enter(orders[0]);
    if (orders[1] && orders[1] != orders[0]) turns_[1].enter(orders[1]);
    remove_prerequisite();
    listen(stop, site_);
  }

  void cancel() noexcept override {
    promise_->reject(cancellation_of([this] { return what_; }));
    delete this;
  }

 private:
  std::string describe() const override { return what_; }
  void on_loop_destroyed() noexcept override { cancel(); }

  void on_free_to_start() noexcept override {
    until_memory_allows([this] {
      timer_ = run_as_io_at(later(loop_time(), delay_), TaskInit([this] { finish(); }), site_);
    });
  }

  void finish() noexcept {
    try {
      work_();
    } catch (const VolumeError& error) {
      promise_->reject(failure_of(error.number, [this] { return what_; }));
    } catch (...) {
      promise_->reject(std::current_exception());
    }
    delete this;
  }

  std::string what_;
  Producer<PromiseState> promise_;
  std::function<void()> work_;
  Duration delay_;
  Site site_;
  TimerId timer_;
  std::array<JobOrder::Place, 2> turns_;
  Place<Operation> place_;
};

template <class T, class F>
Promise<T> Disk::run(Kind kind, const char* operation, const Path& path, Orders orders,
                     const std::stop_token& stop, Site site, F work) {
  check_usable();
  const auto what = [&] {
    return describe_file_operation(operation, path) + " on " + host_.name();
  };
  if (stop.stop_requested()) return cancelled_at_once<T>(what);
  if (const int error =
          host_.is_unusable() || !host_.network.running() ? EHOSTDOWN : path_error(path);
      error != 0)
    return fail_later<T>(failure_of(error, what), site);
  auto promise = Access::make<Promise<T>>(new StateOf<T>);
  auto complete = [this, &state = Access::state(promise), work = std::move(work)]() mutable {
    volume_.now = loop_time().time_since_epoch();
    if constexpr (std::is_void_v<T>) {
      work();
      state.fulfil();
    } else if constexpr (std::is_invocable_v<F&, bool>) {
      state.fulfil(work(state.has_consumer()));
    } else {
      state.fulfil(work());
    }
  };
  (new Operation(*this, kind, what(), Access::state(promise), std::move(complete), site))
      ->start(std::move(orders), stop);
  return promise;
}

class Disk::OpenFile final : public FileCore {
 public:
  OpenFile(Disk& disk, const Path& name, Volume::Node node, OpenOptions options, Site site)
      : FileCore(name, info_of(*node), options, disk.order_of(name), site),
        disk_(disk),
        node_(std::move(node)) {
    place.item = this;
    disk.files_.push_back(place);
  }
  ~OpenFile() override {
    if (place.linked()) place.unlink();
  }

  /// It no longer counts towards what the disk holds.
  void close() noexcept {
    const std::shared_ptr<FileCore> keep = weak_from_this().lock();
    node_ = nullptr;
    on_loop_destroyed();
  }

  Disk::Place<OpenFile> place;

 private:
  Promise<std::string> start_read(std::optional<std::uint64_t> offset, std::size_t length,
                                  std::string /*buffer*/, const std::stop_token& stop,
                                  Site site) override {
    if (!node_)
      return cancelled_at_once<std::string>(
          [this] { return describe_file_operation("read", path); });
    return disk_.run<std::string>(
        offset ? Kind::reads : Kind::reads_on, offset ? "read_at" : "read", path,
        {offset ? nullptr : reads_}, stop, site,
        [=, this, keep = shared_from_this()](bool is_seen) {
          disk_.risk_error();
          std::string bytes = node_->content.substr(
              std::min<std::uint64_t>(offset.value_or(position_), node_->content.size()), length);
          if (!offset && is_seen) position_ += bytes.size();
          return bytes;
        });
  }

  // The changes are made at once, so that a crash before they fulfil can keep any part of them.
  Promise<Applied> apply(std::vector<FileChange> changes, Site site) override {
    Volume& volume = disk_.volume_;
    volume.now = loop_time().time_since_epoch();
    Applied applied;
    try {
      for (FileChange& change : changes) {
        disk_.risk_error();
        if (change.kind == FileChange::Kind::truncate) {
          volume.resize(*node_, change.offset);
        } else {
          volume.write(
              *node_,
              change.kind == FileChange::Kind::append ? node_->content.size() : change.offset,
              std::move(change.bytes));
        }
        ++applied.count;
      }
    } catch (const VolumeError& error) {
      applied.error = error.number;
    }
    return disk_.run<Applied>(Kind::changes, "write to", path, {}, {}, site,
                              [applied] { return applied; });
  }

  Promise<void> start_sync(Site site) override {
    return disk_.run<void>(Kind::syncs, "sync", path, {}, {}, site, [&disk = disk_, node = node_] {
      // As in Linux, what a failed sync was to write still reads back, and no later sync writes it.
      std::vector<Inode::Change> changes = std::exchange(node->unsynced, {});
      disk.risk_error();
      node->unsynced = std::move(changes);
      Volume::sync_file(*node);
    });
  }

  Disk& disk_;
  Volume::Node node_;
  std::shared_ptr<JobOrder> reads_ = std::make_shared<JobOrder>();
  std::uint64_t position_ = 0;
};

void Disk::set_options(const DiskOptions& options) {
  if (!(options.error_rate >= 0 && options.error_rate <= 1))
    throw std::invalid_argument("tickloop: a disk's error_rate must be from 0 to 1");
  if (options.sector_bytes == 0)
    throw std::invalid_argument("tickloop: a disk's sector_bytes must be at least 1");
  options_ = options;
  volume_.capacity = options.capacity;
}

void Disk::risk_error() const {
  if (host_.network.random.chance(options_.error_rate)) throw VolumeError{EIO};
}

void Disk::cancel_all() noexcept {
  while (!operations_.empty()) operations_.front().item->cancel();
  while (!files_.empty()) files_.pop_front().item->close();
}

void Disk::crash() {
  cancel_all();
  volume_.crash(host_.network.random, options_.sector_bytes);
}

void Disk::check_usable() const {
  if (!is_muted()) host_.network.check_usable();
}

Promise<std::string> Disk::start_read(Path path, ReadOptions options, const std::stop_token& stop,
                                      Site site) {
  return run_on_path<std::string>(Kind::reads, "read_file", path, stop, site, [=, this] {
    const Volume::Node file = volume_.find_file(path);
    if (file->content.size() > options.max_bytes)
      throw too_large(describe_file_operation("read_file", path), options.max_bytes);
    risk_error();
    return file->content;
  });
}

Promise<void> Disk::start_chunks(Path path, ChunkHandler on_chunk, std::size_t chunk_bytes,
                                 const std::stop_token& stop, Site site) {
  return feed_chunks(start_open(std::move(path), {}, stop, site), nullptr, std::move(on_chunk),
                     chunk_bytes, stop, site);
}

Promise<File> Disk::start_open(Path path, OpenOptions options, const std::stop_token& stop,
                               Site site) {
  return run_on_path<File>(
      options.writes() ? Kind::changes : Kind::reads, "open", path, stop, site, [=, this] {
        return file_handle(new OpenFile(*this, path, volume_.open(path, options), options, site));
      });
}

Promise<void> Disk::start_write(Path path, std::string bytes, WriteOptions options,
                                const std::stop_token& stop, Site site) {
  return run_on_path<void>(options.durable ? Kind::syncs : Kind::changes, "write_file", path, stop,
                           site, [=, this, bytes = std::move(bytes)]() mutable {
                             risk_error();
                             volume_.replace(path, std::move(bytes), options.durable);
                           });
}

Promise<FileInfo> Disk::start_stat(Path path, const std::stop_token& stop, Site site) {
  return run_on_path<FileInfo>(Kind::reads, "stat", path, stop, site,
                               [=, this] { return info_of(*volume_.find(path)); });
}

AsyncGenerator<DirectoryEntry> Disk::start_list(Path path, Site site) {
  const auto read_entries = [this, path] {
    std::vector<DirectoryEntry> entries;
    for (const auto& [name, node] : volume_.find_folder(path)->entries) {
      // A real folder has no order to rely on.
      entries.push_back({name, info_of(*node).type});
      std::swap(entries.back(), entries[host_.network.random.below(entries.size())]);
    }
    return entries;
  };
  AwaitAt listed(
      run_on_path<std::vector<DirectoryEntry>>(Kind::reads, "list", path, {}, site, read_entries),
      site);
  const std::vector<DirectoryEntry> entries = co_await listed;
  for (const DirectoryEntry& entry : entries) co_yield entry;
}

Promise<void> Disk::start_make_directory(Path path, DirectoryOptions options,
                                         const std::stop_token& stop, Site site) {
  return run_on_path<void>(Kind::changes, "make_directory", path, stop, site,
                           [=, this] { volume_.make_folder(path, options.parents); });
}

Promise<void> Disk::start_rename(Path from, Path to, const std::stop_token& stop, Site site) {
  return run<void>(Kind::changes, "rename", from.native() + "\" to \"" + to.native(),
                   {order_of(from), order_of(to)}, stop, site,
                   [=, this] { volume_.rename(from, to); });
}

Promise<void> Disk::start_remove(Path path, const std::stop_token& stop, Site site) {
  return run_on_path<void>(Kind::changes, "remove", path, stop, site,
                           [=, this] { volume_.remove(path); });
}

Promise<void> Disk::start_sync_directory(Path path, const std::stop_token& stop, Site site) {
  return run_on_path<void>(Kind::syncs, "sync_directory", path, stop, site, [=, this] {
    const Volume::Node folder = volume_.find_folder(path);
    risk_error();
    volume_.sync_folder(*folder);
  });
}

}  // namespace tickloop::detail
