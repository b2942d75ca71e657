// `watch_path` on the real disk.
//
// inotify follows inodes, and a user means a path. So a watch listens for one name in each
// directory that leads to its target, and walks the path again when any of those names changes.
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <cstring>
#include <set>

#include "files/path_watch_core.hpp"
#include "pool/io_core.hpp"
#include "tickloop/io.hpp"

namespace tickloop {
namespace detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t name_events = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB;

class DiskWatch;

/// An inotify watch descriptor, and a name in that directory. An empty name means all events.
using Subject = std::pair<int, std::string>;

/// The watches of an `Io` share one inotify instance, since a user may have only 128 and each takes
/// milliseconds to close.
class Inotify final : public Watcher {
 public:
  explicit Inotify(const std::string& what) : queue_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    if (!queue_.valid())
      throw os_error(errno, what + (errno == EMFILE ? " (see fs.inotify.max_user_instances)" : ""));
  }
  ~Inotify() { stop_watching(); }

  /// Returns the watch descriptor, or -1 and sets `errno`.
  int add(const fs::path& path, std::uint32_t events) const noexcept {
    return inotify_add_watch(queue_.get(), path.c_str(),
                             events | IN_MASK_ADD | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
  }
  void subscribe(const Subject& subject, DiskWatch& watch);
  void unsubscribe(const Subject& subject, DiskWatch& watch) noexcept;

 private:
  std::string describe() const override { return "inotify"; }
  void on_events(std::uint32_t events) override;
  void dispatch(const inotify_event& event, const std::string& name);

  Descriptor queue_;
  const pid_t process_ = process_id();
  std::map<Subject, std::set<DiskWatch*>> subscribers_;
  /// The watches that must walk their paths again.
  std::set<DiskWatch*> stale_;
};

class DiskWatch final : public PathWatchCore, IoDependent {
 public:
  DiskWatch(IoCore& io, const fs::path& path, Site site)
      : PathWatchCore(path, site), absolute_(fs::absolute(path)) {
    if (!io.inotify) io.inotify = std::make_shared<Inotify>(describe());
    inotify_ = std::static_pointer_cast<Inotify>(io.inotify);
    io.dependents.push_back(*this);
  }
  ~DiskWatch() { stop_following(); }

  void start() {
    walk();
    if (error_ == EACCES || error_ == ENAMETOOLONG) throw os_error(error_, describe());
  }

  /// Called after events that may have changed what the path resolves to.
  void review() noexcept try {
    const int before = target_;
    const bool existed = exists();
    const bool was_touched = std::exchange(is_touched, false);
    walk();
    if (exists() ? was_touched || target_ != before || target_ < 0 : existed)
      note(exists() ? Kind::changed : Kind::removed);
  } catch (...) {
    note(Kind::lost);
    fail(std::current_exception());
  }

  /// True if the target itself has had an event.
  bool is_touched = false;

 private:
  bool exists() const noexcept { return error_ == 0 || error_ == EACCES; }

  void on_io_closed() noexcept override { on_last_handle_gone(); }
  void stop_following() noexcept override {
    IoDependent::try_unlink();
    for (const Subject& each : std::exchange(subjects_, {})) inotify_->unsubscribe(each, *this);
  }

  /// Returns the watch descriptor, or -1 and sets `errno`.
  int listen(const fs::path& path, std::uint32_t events, const std::string& name,
             std::set<Subject>& unused) {
    const int number = inotify_->add(path, events);
    if (number < 0 && (errno == ENOSPC || errno == ENOMEM))
      throw os_error(errno, describe() + " (see fs.inotify.max_user_watches)");
    if (number < 0) return -1;
    const Subject& subject = *subjects_.emplace(number, name).first;
    unused.erase(subject);
    inotify_->subscribe(subject, *this);
    return number;
  }

  void walk() {
    std::set<Subject> unused = subjects_;
    target_ = -1;
    error_ = find_target(unused);
    for (const Subject& each : unused) {
      subjects_.erase(each);
      inotify_->unsubscribe(each, *this);
    }
  }

  // Watches each directory before examining its entry, so that no change is missed in between.
  int find_target(std::set<Subject>& unused) {
    constexpr int most_links = 40;
    fs::path reached = "/";
    std::deque<fs::path> left(absolute_.begin(), absolute_.end());
    for (int links = 0; !left.empty();) {
      const fs::path name = std::move(left.front());
      left.pop_front();
      if (name == "/" || name == "..") reached = name == "/" ? name : reached.parent_path();
      if (name == "/" || name == ".." || name == "." || name.empty()) continue;
      const bool is_unreadable =
          listen(reached, name_events | IN_ONLYDIR, name, unused) < 0 && errno == EACCES;
      std::error_code error;
      const fs::path link = fs::read_symlink(reached / name, error);
      if (error == std::errc::invalid_argument) {
        reached /= name;
      } else if (is_unreadable && error) {
        // An unreadable directory is fine while the target exists, since the target's own events
        // reveal a replacement. Here the entry cannot be found.
        throw os_error(EACCES, describe() + ": cannot wait for an entry of " + reached.native());
      } else if (error || ++links > most_links) {
        return error ? error.value() : ELOOP;
      } else {
        left.insert(left.begin(), link.begin(), link.end());
      }
    }
    target_ = listen(reached, name_events | IN_MODIFY | IN_MOVE_SELF, "", unused);
    return target_ < 0 ? errno : 0;
  }

  const fs::path absolute_;
  std::shared_ptr<Inotify> inotify_;
  std::set<Subject> subjects_;
  int target_ = -1;
  /// The error from resolving the path, or 0.
  int error_ = 0;
};

void Inotify::subscribe(const Subject& subject, DiskWatch& watch) {
  if (!attached()) start_watching(queue_.get(), EPOLLIN, watch.site(), false);
  subscribers_[subject].insert(&watch);
}

void Inotify::unsubscribe(const Subject& subject, DiskWatch& watch) noexcept {
  const auto found = subscribers_.find(subject);
  if (found != subscribers_.end() && found->second.erase(&watch) != 0 && found->second.empty())
    subscribers_.erase(found);
  const auto other = subscribers_.lower_bound({subject.first, ""});
  // A child of `fork` shares the instance with its parent.
  if ((other == subscribers_.end() || other->first.first != subject.first) &&
      process_id() == process_)
    inotify_rm_watch(queue_.get(), subject.first);
  if (subscribers_.empty()) stop_watching();
}

void Inotify::on_events(std::uint32_t /*events*/) {
  std::array<char, 65'536> bytes;
  const ssize_t size = read(queue_.get(), bytes.data(), bytes.size());
  rearm(EPOLLIN);
  stale_.clear();
  for (const char* next = bytes.data(); next - bytes.data() < size;) {
    inotify_event event{};
    std::memcpy(&event, next, sizeof event);
    dispatch(event, event.len != 0 ? next + sizeof event : "");
    next += sizeof event + event.len;
  }
  for (DiskWatch* watch : stale_) watch->review();
}

void Inotify::dispatch(const inotify_event& event, const std::string& name) {
  using enum PathChange::Kind;
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    for (const auto& [subject, watches] : subscribers_)
      stale_.insert(watches.begin(), watches.end());
    for (DiskWatch* watch : stale_) watch->note(lost);
    return;
  }
  if (const auto passing = subscribers_.find({event.wd, name});
      !name.empty() && (event.mask & name_events) != 0 && passing != subscribers_.end())
    stale_.insert(passing->second.begin(), passing->second.end());
  const auto aiming = subscribers_.find({event.wd, ""});
  if (aiming == subscribers_.end()) return;
  for (DiskWatch* watch : aiming->second) {
    if (!name.empty() || (event.mask & IN_MODIFY) != 0) {
      watch->note((event.mask & (IN_DELETE | IN_MOVED_FROM)) != 0 ? removed : changed, name);
    } else {
      watch->is_touched = true;
      stale_.insert(watch);
    }
  }
}

}  // namespace
}  // namespace detail

PathWatch Io::start_watch(Path path, Site site) {
  check_usable();
  const auto watch = std::make_shared<detail::DiskWatch>(*core_, path, site);
  watch->start();
  return detail::PathWatchCore::handle_of(watch);
}

}  // namespace tickloop
