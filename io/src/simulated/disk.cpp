#include "simulated/disk.hpp"

#include <stdexcept>

#include "files/file_core.hpp"
#include "files/paths.hpp"
#include "files/read_chunks.hpp"
#include "pool/await_at.hpp"
#include "simulated/network_model.hpp"

namespace tickloop::detail {
namespace {

FileInfo info_of(const Inode& node) {
  using std::filesystem::file_type;
  return {node.is_directory ? file_type::directory : file_type::regular, node.content.size(),
          std::chrono::system_clock::time_point(
              std::chrono::floor<std::chrono::system_clock::duration>(node.modified)),
          static_cast<std::filesystem::perms>(node.is_directory ? 0755 : 0644)};
}

}  // namespace

class Disk::Operation final : public PendingWait, public Gated, public LinkFor<Disk> {
 public:
  Operation(Disk& disk, Kind kind, std::string what, PromiseState& result,
            std::function<void()> work, const std::stop_token& stop, Site origin)
      : PendingWait(origin),
        what_(std::move(what)),
        work_(std::move(work)),
        delay_((kind == Kind::syncs ? disk.options_.sync_latency : disk.options_.latency)
                   .sample(disk.host_.network.random)),
        turns_{Turnstile::Entry(kind == Kind::reads        ? Use::read
                                : kind == Kind::overwrites ? Use::overwrite
                                                           : Use::change),
               Turnstile::Entry(Use::change)} {
    disk.operations_.push_back(*this);
    begin_wait(&result, kind == Kind::reads ? Role::active : Role::unowned, stop);
    keep_loop_alive();
  }
  ~Operation() override {
    LinkFor<Disk>::unlink();
    clear_timer(timer_);
  }

  void start(Orders orders, std::function<void()> cut_short) noexcept {
    cut_short_ = std::move(cut_short);
    if (orders[0]) turns_[0].enter(orders[0], *this);
    if (orders[1] && orders[1] != orders[0]) turns_[1].enter(orders[1], *this);
    remove_prerequisite();
  }

  void on_crash() const try {
    if (cut_short_ && !is_held_back()) cut_short_();
  } catch (const VolumeError&) {  // NOLINT(bugprone-empty-catch): it would have failed
  }

 private:
  std::string describe() const override { return what_; }

  void on_free_to_start() noexcept override {
    timer_ = run_as_io_at(later(loop_time(), delay_), TaskInit([this] { finish(); }), site);
  }

  void finish() noexcept {
    try {
      work_();
    } catch (const VolumeError& error) {
      promise()->reject(failure_of(error.number, [this] { return what_; }));
    } catch (...) {
      promise()->reject(std::current_exception());
    }
    delete this;
  }

  std::string what_;
  std::function<void()> work_;
  std::function<void()> cut_short_;
  Duration delay_;
  TimerId timer_;
  std::array<Turnstile::Entry, 2> turns_;
};

template <class T, class F>
Promise<T> Disk::run(Kind kind, const char* operation, const Path& path, Orders orders,
                     const std::stop_token& stop, Site site, F work,
                     std::function<void()> cut_short) {
  check_usable();
  const auto what = [&] {
    return describe_file_operation(operation, path) + " on " + host_.name();
  };
  if (kind == Kind::reads ? is_cancelled(stop) : stop.stop_requested())
    return cancelled_wait<T>(what);
  if (const int error =
          host_.is_unusable() || !host_.network.running() ? EHOSTDOWN : path_error(path);
      error != 0)
    return fail_later<T>(failure_of(error, what), site);
  auto promise = new_promise<T>();
  auto complete = [this, &state = Access::state(promise), work = std::move(work)]() mutable {
    volume_.now = loop_time().time_since_epoch();
    if constexpr (std::is_void_v<T>) {
      work();
      state.fulfil();
    } else {
      state.fulfil(work());
    }
  };
  (new Operation(*this, kind, what(), Access::state(promise), std::move(complete), stop, site))
      ->start(std::move(orders), std::move(cut_short));
  return promise;
}

class Disk::OpenFile final : public FileCore, public LinkFor<Disk> {
 public:
  OpenFile(Disk& disk, const Path& name, const Volume::Node& node, OpenOptions options,
           bool is_ordered, Site site)
      : FileCore(name, info_of(*node), options, is_ordered ? disk.order_of(name) : nullptr, nullptr,
                 site),
        disk_(disk),
        node_(disk.volume_.hold_open(node)) {
    disk.files_.push_back(*this);
  }
  ~OpenFile() override { release(); }

  void on_crash() noexcept {
    const std::shared_ptr<FileCore> keep = weak_from_this().lock();
    release();
    on_loop_destroyed();
  }

 private:
  Promise<std::string> start_read(FileRead&& read, const std::stop_token& stop,
                                  Site site) override {
    if (!node_)
      return cancelled_wait<std::string>([this] { return describe_file_operation("read", path); });
    const auto work = [&disk = disk_, node = node_, offset = read.offset, length = read.length] {
      disk.risk_error();
      return node->content.substr(std::min<std::uint64_t>(offset.value(), node->content.size()),
                                  length);
    };
    return disk_.run<std::string>(Kind::reads, read.operation, path, {std::move(read.order)}, stop,
                                  site, work);
  }

  // The changes are applied at once, so that a crash before the promise fulfils can keep any part
  // of them.
  Promise<Applied> apply(std::vector<FileChange> changes, Site site) override {
    Volume& volume = disk_.volume_;
    volume.now = loop_time().time_since_epoch();
    Applied applied;
    try {
      for (FileChange& change : changes) {
        if (node_->is_replaced) throw VolumeError{ESTALE};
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
      // As in Linux, the data of a failed sync can still be read, but no later sync writes it.
      std::vector<Inode::Change> changes = std::exchange(node->unsynced, {});
      disk.risk_error();
      node->unsynced = std::move(changes);
      Volume::sync_file(*node);
    });
  }

  // Reads that are under way keep their own reference to the node.
  void release() noexcept override {
    LinkFor<Disk>::try_unlink();
    node_.reset();
  }

  Disk& disk_;
  /// Null once the file is closed.
  Volume::Node node_;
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
  while (!operations_.empty()) operations_.front().cancel();
  while (!files_.empty()) files_.pop_front().on_crash();
  while (!volume_.observers.empty()) volume_.observers.front().on_power_lost();
}

std::function<void()> Disk::perhaps(std::function<void()> change) const {
  return [&random = host_.network.random, change = std::move(change)] {
    if (random.chance(0.5)) change();
  };
}

void Disk::crash() {
  operations_.for_each([](const Operation& each) { each.on_crash(); });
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
  if (chunk_bytes == 0) return refuse_empty_chunks(site);
  Promise<File> opening = open_file(path, {}, false, stop, site);
  return feed_chunks(std::move(opening), order_of(path), nullptr, std::move(on_chunk), chunk_bytes,
                     stop, site);
}

Promise<File> Disk::start_open(Path path, OpenOptions options, const std::stop_token& stop,
                               Site site) {
  return open_file(path, options, true, stop, site);
}

Promise<File> Disk::open_file(const Path& path, OpenOptions options, bool is_ordered,
                              const std::stop_token& stop, Site site) {
  const auto work = [=, this] {
    return file_handle(
        new OpenFile(*this, path, volume_.open(path, options), options, is_ordered, site));
  };
  const Kind kind = options.truncate   ? Kind::overwrites
                    : options.writes() ? Kind::changes
                                       : Kind::reads;
  return run_on_path<File>(
      kind, "open", path, stop, site, work,
      options.writes() ? perhaps([=, this] { volume_.open(path, options); }) : nullptr);
}

Promise<void> Disk::start_write(Path path, std::string bytes, WriteOptions options,
                                const std::stop_token& stop, Site site) {
  const auto content = std::make_shared<std::string>(std::move(bytes));
  const auto work = [=, this] {
    risk_error();
    volume_.replace(path, std::move(*content), options.durable);
  };
  // The real `write_file` writes a temporary file, syncs it, renames it, and syncs the directory.
  const auto cut_short = [=, this] {
    const std::uint64_t steps = host_.network.random.below(3);
    if (steps == 0) return;
    const Path temporary =
        path.parent_path() / (".tickloop-" + std::to_string(host_.network.random.next()));
    volume_.replace(temporary, std::move(*content), false);
    if (steps == 1) return;
    if (options.durable) Volume::sync_file(*volume_.find(temporary));
    volume_.rename(temporary, path);
  };
  return run_on_path<void>(options.durable ? Kind::syncs : Kind::changes, "write_file", path, stop,
                           site, work, cut_short);
}

Promise<FileInfo> Disk::start_stat(Path path, const std::stop_token& stop, Site site) {
  return run_on_path<FileInfo>(Kind::reads, "stat", path, stop, site,
                               [=, this] { return info_of(*volume_.find(path)); });
}

AsyncGenerator<DirectoryEntry> Disk::start_list(Path path, Site site) {
  const auto read_entries = [this, path] {
    std::vector<DirectoryEntry> entries;
    for (const auto& [name, node] : volume_.find_dir(path)->entries) {
      // Shuffle, since a real directory has no order to rely on.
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

Promise<void> Disk::start_change(Change change, Path path, Path to, const std::stop_token& stop,
                                 Site site) {
  const auto work = [=, this] {
    if (change == Change::rename) return volume_.rename(path, to);
    if (change == Change::remove) return volume_.remove(path);
    if (change != Change::sync) return volume_.make_dir(path, change == Change::make_directories);
    const Volume::Node directory = volume_.find_dir(path);
    risk_error();
    volume_.sync_dir(*directory);
  };
  if (change == Change::sync)
    return run_on_path<void>(Kind::syncs, name_of(change), path, stop, site, work);
  if (change != Change::rename)
    return run_on_path<void>(Kind::changes, name_of(change), path, stop, site, work, perhaps(work));
  // `run` checks and prints one path, so a bad path is passed alone.
  const Path shown = path_error(to) != 0     ? to
                     : path_error(path) != 0 ? path
                                             : Path(path.native() + "\" to \"" + to.native());
  return run<void>(Kind::changes, name_of(change), shown, {order_of(path), order_of(to)}, stop,
                   site, work, perhaps(work));
}

}  // namespace tickloop::detail
