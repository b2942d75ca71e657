#include "files/path_watch_core.hpp"
#include "files/paths.hpp"
#include "network/user_handle.hpp"

namespace tickloop {
namespace detail {

PathWatchCore::PathWatchCore(std::filesystem::path path, Site site) : path_(std::move(path)) {
  if (const int error = path_error(path_); error != 0) throw os_error(error, describe());
  attach(site, false);
}

PathWatch PathWatchCore::handle_of(const std::shared_ptr<PathWatchCore>& core) {
  PathWatch watch;
  watch.core_ = user_handle(core);
  return watch;
}

std::string PathWatchCore::describe() const { return describe_file_operation("watch_path", path_); }

Promise<PathChange> PathWatchCore::next(const std::stop_token& stop, Site site) {
  if (!attached()) return quietly_cancelled_wait<PathChange>(describe());
  set_site(site);
  Promise<PathChange> promise = waits_.add_new<PathChange>(stop, site);
  on_wait_withdrawn();
  return promise;
}

void PathWatchCore::note(Kind kind, const std::string& name) noexcept {
  constexpr std::size_t most_changes = 16'384;
  try {
    has_lost_ = has_lost_ || kind == Kind::lost;
    if (!has_lost_) {
      const auto [change, is_new] = changes_.insert_or_assign(name, kind);
      if (is_new) order_.push_back(change);
      has_lost_ = order_.size() > most_changes;
    }
  } catch (const std::bad_alloc&) {
    has_lost_ = true;
  }
  if (has_lost_) {
    order_.clear();
    changes_.clear();
  }
  serve_later();
}

void PathWatchCore::fail(std::exception_ptr reason) noexcept {
  failure_ = std::move(reason);
  stop_following();
  serve_later();
}

void PathWatchCore::on_last_handle_gone() noexcept {
  stop_following();
  waits_.cancel_all_quietly();
  task_.try_unlink();
  detach();
}

void PathWatchCore::on_take_started(const QueuedWait& wait) noexcept {
  task_.site = wait.site;
  serve();
  on_wait_withdrawn();
}

void PathWatchCore::serve_later() noexcept {
  if (!waits_.empty() && (has_lost_ || !order_.empty() || failure_)) run_in_task(task_, Source::io);
}

void PathWatchCore::serve() noexcept {
  QueuedWait* wait = has_lost_ || !order_.empty() || failure_ ? waits_.next() : nullptr;
  if (wait == nullptr) return;
  if (std::exchange(has_lost_, false)) {
    wait->give<PathChange>(PathChange{Kind::lost, path_});
  } else if (order_.empty()) {
    wait->fail(failure_);
  } else {
    const auto change = changes_.extract(order_.front());
    order_.pop_front();
    wait->give<PathChange>(
        PathChange{change.mapped(), change.key().empty() ? path_ : path_ / change.key()});
  }
  on_wait_withdrawn();
  serve_later();
}

}  // namespace detail

detail::PathWatchCore& PathWatch::core() const {
  return detail::checked_core(core_, "this PathWatch is empty or moved from");
}

Promise<PathChange> PathWatch::next(const std::stop_token& stop, Site site) const {
  return core().next(stop, site);
}

void PathWatch::close() const { core().on_last_handle_gone(); }

}  // namespace tickloop
