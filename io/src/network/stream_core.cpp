#include "network/stream_core.hpp"

namespace tickloop::detail {

StreamCore::StreamCore(std::unique_ptr<Transport> transport, Site site)
    : peer(transport->peer()), local(transport->local()), transport_(std::move(transport)) {
  attach(site, false);
  transport_->owner = this;
  if (transport_.system() != nullptr) watch_for_exit();
}

std::string StreamCore::describe() const {
  if (writes_.queued_bytes() != 0)
    return describe("write to") + " (" + std::to_string(writes_.queued_bytes()) + " bytes unsent)";
  return reads_.empty() ? describe("write to") : describe_wait();
}

[[gnu::noinline]] std::string StreamCore::describe(const char* operation) const {
  return operation + (" " + (peer.host.empty() ? "a stream" : to_string(peer)));
}

std::exception_ptr StreamCore::failure(int error, const char* operation) noexcept {
  loss_is_known_ = loss_is_known_ || error == writes_.lost;
  if (transport_.thrown && error == transport_.broken) return transport_.thrown;
  return failure_of(error, [&] { return describe(operation); });
}

void StreamCore::record_site(Site site) noexcept {
  set_site(site);
  if (transport_.system() != nullptr) transport_.system()->set_site(site);
}

int StreamCore::make_room(std::size_t size) noexcept {
  if (closing_) return closed_error();
  if (size == 0) return 0;
  if (writes_.ended()) return EPIPE;
  const auto is_too_much = [&] {
    return writes_.queued_bytes() != 0 && writes_.queued_bytes() + size > limits.max_queued;
  };
  if (is_too_much()) [[unlikely]] {
    flush();
    if (is_too_much())
      fail(ENOBUFS, "the peer has left more than StreamLimits::max_queued untaken");
  }
  return closed_error();
}

Promise<void> StreamCore::write(std::string&& owned, const Bytes& shared, bool ends,
                                const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return cancelled_wait<void>([this] { return describe("write to"); });
  if (const int error = make_room(owned.size() + shared.size()); error != 0)
    return fail_later<void>(failure(error, "write to"), site);
  Promise<void> result = writes_.add_write(std::move(owned), shared, ends, stop, site);
  after_queueing(site);
  return result;
}

void StreamCore::after_queueing(Site site) noexcept {
  TICKLOOP_ASSERT(transport_ && !closing_);
  // To join more than this would save nothing.
  constexpr std::size_t full_batch = 65'536;
  if (!flush_.linked()) {
    record_site(flush_.site = site);
    if (!referenced()) note_activity();
    set_referenced(true);
    after_checkpoint(flush_);
  }
  if (writes_.queued_bytes() >= full_batch && !transport_.output_blocked()) flush();
}

void StreamCore::flush() noexcept {
  const std::uint64_t before = writes_.bytes_sent();
  writes_.flush(transport_);
  if (writes_.bytes_sent() != before) note_activity();
}

// After a system call the processor mispredicts each return, so the fewer frames the better.
[[gnu::flatten]] void StreamCore::flush_after_checkpoint() noexcept {
  if (!transport_.output_blocked()) flush();
  // Any other result waits for a task, so that a writer with a fast peer cannot starve the loop.
  if (std::exchange(is_answering_, false)) writes_.settle();
  if (writes_.any_over() || (transport_.broken != 0 && !reads_.empty())) queue_progress();
  after_change();
}

void StreamCore::queue_progress() noexcept {
  if (!transport_) return;
  progress_.site = site();
  run_in_task(progress_, Source::io);
}

void StreamCore::on_ready() {
  transport_.on_notified();
  make_progress();
}

void StreamCore::on_ready_later() {
  transport_.on_notified();
  queue_progress();
}

// The transport is never asked within this call: a busy peer could keep a checkpoint going for
// ever.
[[gnu::flatten]] void StreamCore::on_take_started(const QueuedWait& read) noexcept {
  const Site site = read.site;
  const bool is_served = reads_.serve_at_once(read);
  if (closing_) return;
  set_referenced(!reads_.empty() || writes_.any_wanted());
  if (is_served) return;
  record_site(site);
  if (reads_.may_serve_from_buffer() || transport_.may_have_input()) queue_progress();
  if (transport_.may_have_input()) reads_.plan_to_read_ahead(read);
  // A read that goes on from one that lost a choice does not make the peer any less silent.
  if (!read_was_withdrawn_) return note_activity();
  if (idle_limit_ != Duration::zero() && timer_ == TimerId{}) set_idle_timer();
}

void StreamCore::on_wait_withdrawn() noexcept {
  reads_.forget_search();
  if (closing_) return;
  read_was_withdrawn_ = true;
  // The next read may want less than is buffered.
  if (!reads_.empty() && reads_.has_bytes()) queue_progress();
  after_change();
}

// Each read is served in a task of its own, so that a busy peer cannot starve the loop.
[[gnu::flatten]] void StreamCore::make_progress() noexcept {
  if (!transport_) return;
  if (writes_.any_unsent() && !transport_.output_blocked()) flush();
  const std::uint64_t before = reads_.bytes_received();
  const bool settled_a_write = writes_.settle();
  const bool served = !settled_a_write && reads_.serve_first(transport_);
  if (reads_.bytes_received() != before ||
      (idle_limit_ != Duration::zero() && transport_ && transport_.bytes_below() != bytes_below_))
    note_activity();
  if (served) {
    is_answering_ = true;
    flush_.site = site();
    after_checkpoint(flush_);
  }
  if (!reads_.empty() &&
      (transport_.may_have_input() || ((served || settled_a_write) && reads_.has_bytes())))
    queue_progress();
  after_change();
}

void StreamCore::after_change() noexcept {
  if (!closing_) [[likely]] {
    set_referenced(!reads_.empty() || writes_.any_wanted());
    return;
  }
  try {
    if (transport_) linger();
  } catch (const std::bad_alloc&) {
    shut(ENOMEM);
  }
}

void StreamCore::set_idle_timeout(Duration limit) {
  if (closing_) return;
  idle_limit_ = limit;
  clear_timer(std::exchange(timer_, {}));
  note_activity();
}

// The timer is not moved for each byte. It finds out when it fires that it is early.
void StreamCore::note_activity() noexcept {
  if (idle_limit_ == Duration::zero() || closing_) [[likely]]
    return;
  read_was_withdrawn_ = false;
  active_at_ = loop_time();
  bytes_below_ = transport_.bytes_below();
  if (timer_ == TimerId{}) set_idle_timer();
}

[[gnu::noinline]] void StreamCore::set_idle_timer() noexcept try {
  timer_ =
      run_as_io_at(later(active_at_, idle_limit_), TaskInit([this] { on_idle_timer(); }), site());
} catch (const std::bad_alloc&) {
  transport_.broken = ENOMEM;  // A timeout that could never come would hang its reader.
  queue_progress();
}

void StreamCore::on_idle_timer() noexcept {
  const std::shared_ptr<StreamCore> keep = shared_from_this();
  const auto is_idle = [this] { return loop_time() >= later(active_at_, idle_limit_); };
  if (is_idle()) {
    // After a stall of the loop, bytes may have come that no poll has told of yet.
    if (transport_.system() != nullptr) transport_.system()->assume_ready();
    on_ready();
  }
  if (closing_) return;
  timer_ = {};
  if (!is_idle()) {
    set_idle_timer();
  } else if (writes_.any_unsent()) {
    fail(ETIMEDOUT, "the peer took nothing within the idle timeout");
  } else if (!reads_.empty()) {
    read_was_withdrawn_ = false;
    reads_.fail_all(
        failure_of(ETIMEDOUT, [this] { return describe_wait() + ": the idle timeout passed"; }));
    after_change();
  }
}

}  // namespace tickloop::detail
