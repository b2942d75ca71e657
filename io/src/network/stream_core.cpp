#include "network/stream_core.hpp"

namespace tickloop::detail {

StreamCore::StreamCore(std::unique_ptr<Transport> transport, Site site)
    : peer(transport->peer()), local(transport->local()), transport_(std::move(transport)) {
  attach(site, false);
  transport_->listener = this;
}

std::string StreamCore::describe() const {
  if (writes_.queued_bytes() != 0)
    return describe("write to") + " (" + std::to_string(writes_.queued_bytes()) + " bytes unsent)";
  return reads_.empty() ? describe("write to") : describe_wait();
}

[[gnu::noinline]] std::string StreamCore::describe(const char* operation) const {
  return operation + (" " + stream_name(peer));
}

std::exception_ptr StreamCore::failure(int error, const char* operation) noexcept {
  if (error == writes_.lost) writes_.loss_is_known = true;
  if (writes_.loss_is_known && medium() == Medium::standard) {
    writes_.lost = 0;
    writes_.loss_is_known = false;
  }
  if (transport_.thrown && error == transport_.broken) return transport_.thrown;
  return failure_of(error, [&] { return describe(operation); });
}

PeerCredentials StreamCore::peer_credentials() const {
  const auto credentials = is_open() ? transport_.credentials() : std::nullopt;
  if (credentials) return *credentials;
  throw os_error(is_open() ? EOPNOTSUPP : closed_error(),
                 describe("get the credentials of") + ", which is not an open Unix socket");
}

void StreamCore::record_site(Site site) noexcept {
  set_site(site);
  if (transport_.system() != nullptr) transport_.system()->set_site(site);
}

int StreamCore::make_room(std::size_t size) noexcept {
  if (!is_open()) return closed_error();
  if (size == 0) return 0;
  if (writes_.ended() && medium() != Medium::standard) return EPIPE;
  if (sibling != nullptr) [[unlikely]]
    sibling->flush_now();
  if (writes_.queued_bytes() != 0 && writes_.queued_bytes() + size > limits.max_queued) [[unlikely]]
    return make_room_past_limit(size);
  return 0;
}

Promise<void> StreamCore::write(std::string&& owned, const Bytes& shared, WriteQueue::Then then,
                                const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return cancelled_wait<void>([this] { return describe("write to"); });
  if (const int error = make_room(owned.size() + shared.size()); error != 0) {
    const std::exception_ptr reason = failure(error, "write to");
    return medium() >= Medium::file ? refuse_write(reason, site) : fail_later<void>(reason, site);
  }
  Promise<void> result = writes_.add_write(std::move(owned), shared, then, stop, site);
  after_queueing(site);
  return result;
}

Promise<std::uint64_t> StreamCore::write(std::unique_ptr<Feed> feed, const std::stop_token& stop,
                                         Site site) {
  if (stop.stop_requested())
    return cancelled_wait<std::uint64_t>([this] { return describe("write to"); });
  if (const int error = make_room(1); error != 0)
    return fail_later<std::uint64_t>(failure(error, "write to"), site);
  Promise<std::uint64_t> result = writes_.add_feed(std::move(feed), stop, site);
  after_queueing(site);
  return result;
}

void StreamCore::after_queueing(Site site) noexcept {
  TICKLOOP_ASSERT(transport_ && is_open());
  // Batching more bytes than this would save nothing.
  constexpr std::size_t full_batch = 65'536;
  if (!flush_.linked() && !answer_.linked()) {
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

// Flattened, since after a system call the processor mispredicts the return from each frame.
[[gnu::flatten]] void StreamCore::flush_after_checkpoint() noexcept {
  if (!transport_.output_blocked()) flush();
  if (writes_.any_over() || (transport_.broken != 0 && !reads_.empty())) queue_progress();
  after_change();
}

// Only a write that answers a read is settled without a task, so that a writer with a fast peer
// cannot starve the loop.
[[gnu::flatten]] void StreamCore::answer() noexcept {
  if (writes_.may_be_held() && transport_.system() != nullptr && transport_.is_connection() &&
      !held_.linked() && hold_reply(held_))
    return;
  if (!transport_.output_blocked()) flush();
  writes_.settle();
  if (transport_.broken != 0 && !reads_.empty()) queue_progress();
  after_change();
}

void StreamCore::queue_progress() noexcept {
  if (!transport_) return;
  progress_.site = site();
  run_in_task(progress_, Source::io);
}

void StreamCore::on_ready() noexcept {
  transport_.on_notified();
  make_progress();
}

void StreamCore::on_ready_later() {
  transport_.on_notified();
  queue_progress();
}

std::size_t StreamCore::read_ahead() noexcept {
  const std::size_t count = is_open() ? reads_.read_ahead(transport_) : 0;
  if (count != 0) note_activity();
  return count;
}

// Never reads from the transport here, since a busy peer could keep a checkpoint going forever.
[[gnu::flatten]] void StreamCore::on_take_started(const QueuedWait& read) noexcept {
  const Site site = read.site;
  const bool is_served = reads_.serve_at_once(read);
  if (!is_open()) return;
  set_referenced(!reads_.empty() || writes_.any_wanted());
  if (is_served) return;
  record_site(site);
  if (reads_.may_serve_from_buffer() || transport_.may_have_input()) queue_progress();
  if (transport_.may_have_input()) reads_.plan_to_read_ahead(read);
  // A read that replaces one that lost a choice does not restart the idle time.
  keeps_idle_time_ ? plan_look() : note_activity();
}

void StreamCore::on_wait_withdrawn() noexcept {
  reads_.forget_search();
  if (!is_open()) return;
  keeps_idle_time_ = true;
  // The next read may want less than is buffered.
  if (!reads_.empty() && reads_.has_bytes()) queue_progress();
  after_change();
}

// Each read is served in a task of its own, so that a busy peer cannot starve the loop.
[[gnu::flatten]] void StreamCore::make_progress() noexcept {
  if (!transport_) return;
  flush_now();
  const std::uint64_t before = reads_.bytes_received();
  const bool settled_a_write = writes_.settle();
  const bool served = !settled_a_write && reads_.serve_first(transport_);
  if (reads_.bytes_received() != before ||
      (idle_limit_ != Duration::zero() && transport_ && transport_.bytes_below() != bytes_below_))
    note_activity();
  if (served) {
    answer_.site = site();
    after_checkpoint(answer_);
  }
  if (!reads_.empty() &&
      (transport_.may_have_input() || ((served || settled_a_write) && reads_.has_bytes())))
    queue_progress();
  if (end_waits_) [[unlikely]]
    tell_of_end();
  after_change();
}

void StreamCore::after_change() noexcept {
  if (is_open()) [[likely]] {
    set_referenced(!reads_.empty() || writes_.any_wanted());
  } else if (transport_) {
    linger();
  }
}

}  // namespace tickloop::detail
