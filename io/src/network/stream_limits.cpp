// A stream's idle timeout and the limit of its write queue. Both count progress at every layer.
#include <algorithm>

#include "network/stream_core.hpp"

namespace tickloop::detail {

bool StreamCore::shares_peers_clock() const noexcept {
  return transport_.system() == nullptr || !clock_is_simulated();
}

TimePoint StreamCore::peers_time() const noexcept {
  return shares_peers_clock() ? loop_time() : std::chrono::steady_clock::now();
}

// With TCP, a slow reader shows no progress for seconds at a time. So a short stall counts only if
// the queue has kept growing.
bool StreamCore::is_stalled_past_limit() const noexcept {
  const bool has_grown =
      writes_.queued_bytes() - std::min(writes_.queued_bytes(), queued_before_stall_) >
      limits.max_queued;
  return full_since_ != never &&
         loop_time() - std::max(full_since_, output_.at) >= (has_grown ? short_stall : long_stall);
}

bool StreamCore::sample_output() noexcept {
  const TimePoint now = loop_time();
  const bool has_moved = output_.sample(transport_, writes_.bytes_sent(), now);
  if (writes_.queued_bytes() <= limits.max_queued) full_since_ = never;
  if (full_since_ != never && (output_.at == now || now - full_since_ < short_stall / 2))
    queued_before_stall_ = writes_.queued_bytes();
  return has_moved;
}

// A peer that keeps reading more slowly than we send must not use up all memory.
[[gnu::noinline]] int StreamCore::make_room_past_limit(std::size_t size) noexcept {
  constexpr std::size_t factor = 16;
  transport_.on_notified();  // In a long callback, no poll reports that there is room.
  flush_now();
  if (full_since_ != never) sample_output();
  if (writes_.queued_bytes() == 0 || writes_.queued_bytes() + size <= limits.max_queued) return 0;
  const bool is_far_behind = (writes_.bytes_behind_first() + size) / factor >
                             std::max(limits.max_queued, std::size_t{4} << 20);
  if (medium() == Medium::standard && (is_far_behind || is_stalled_past_limit())) return ENOBUFS;
  if (is_far_behind) {
    fail(ENOBUFS, "the peer has fallen far behind StreamLimits::max_queued");
  } else if (full_since_ == never && shares_peers_clock()) {
    full_since_ = loop_time();
    queued_before_stall_ = writes_.queued_bytes() + size;
    output_.sample(transport_, writes_.bytes_sent(), full_since_);
    clear_timer(std::exchange(timer_, {}));
    plan_look();
  }
  return closed_error();
}

void StreamCore::set_idle_timeout(Duration limit) {
  if (!is_open()) return;
  idle_limit_ = limit;
  clear_timer(std::exchange(timer_, {}));
  restart_idle_time();
}

// The timer is not rescheduled for each byte. If it fires early, `look` sets it again.
[[gnu::noinline]] void StreamCore::restart_idle_time() noexcept {
  if (!is_open()) return;
  keeps_idle_time_ = false;
  active_at_ = loop_time();
  bytes_below_ = transport_.bytes_below();
  plan_look();
}

[[gnu::noinline]] void StreamCore::plan_look() noexcept try {
  if (timer_ != TimerId{}) return;
  // There is no event when bytes leave a socket's buffer, so each limit is sampled several times.
  constexpr int samples = 4;
  const TimePoint now = loop_time();
  TimePoint time = never;
  if (!is_open()) {
    if (shares_peers_clock() && transport_.may_be_given_up()) time = later(now, 1s);
  } else if (idle_limit_ != Duration::zero()) {
    time = std::min(later(active_at_, idle_limit_), later(now, idle_limit_ / samples + 1ns));
  }
  if (is_open() && full_since_ != never) time = std::min(time, later(now, short_stall / samples));
  const auto task = [this] {
    timer_ = {};
    look_.try_unlink();
    look_.site = site();
    look_.run();
  };
  if (time != never) timer_ = run_as_io_at(time, TaskInit(task), site());
} catch (const std::bad_alloc&) {
  transport_.broken = ENOMEM;  // Without the timer, a reader could hang forever.
  queue_progress();
}

void StreamCore::look() noexcept {
  if (!is_open()) return on_ready();
  const std::shared_ptr<StreamCore> keep = shared_from_this();
  const TimePoint now = loop_time();
  const bool has_moved = sample_output();
  if (is_stalled_past_limit() && medium() != Medium::standard)
    return fail(ENOBUFS, "the peer has left more than StreamLimits::max_queued untaken");
  // Waiting for a file to be read does not count as the peer being idle.
  const bool awaits_file = writes_.awaited_feed() != nullptr && !transport_.output_blocked();
  if (has_moved || transport_.bytes_below() != bytes_below_ || awaits_file) note_activity();
  if (idle_limit_ == Duration::zero() || now < later(active_at_, idle_limit_)) return plan_look();
  if (writes_.any_unsent()) return fail(ETIMEDOUT, "the peer took nothing within the idle timeout");
  keeps_idle_time_ = keeps_idle_time_ && reads_.empty();
  if (reads_.empty()) return;
  reads_.fail_all(
      failure_of(ETIMEDOUT, [this] { return describe_wait() + ": the idle timeout passed"; }));
  after_change();
}

}  // namespace tickloop::detail
