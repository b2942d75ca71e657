// The ways in which a stream ends.

#include <algorithm>

#include "base/non_blocking.hpp"
#include "network/polled.hpp"
#include "network/stream_core.hpp"

namespace tickloop::detail {

Promise<void> StreamCore::close(const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return cancelled_wait<void>([this] { return describe("close"); });
  if (!attached() && (current_context == nullptr || error_at_end() == 0))
    return Promise<void>::resolve();
  if (medium() == Medium::standard && is_open()) {
    reads_.cancel_all();
    return write({}, {}, WriteQueue::Then::end, stop, site);
  }
  Promise<void> closed = closers_.add_new<void>(stop, site, *this);
  record_site(site);
  childs_input = nullptr;
  !transport_ || (state_ == State::lingering && writes_.empty()) ? tell_closers(0)
                                                                 : on_last_handle_gone();
  return closed;
}

Promise<void> StreamCore::wait_for_end(const std::stop_token& stop, Site site) {
  const auto what = [this] { return describe("wait for the end of"); };
  if (is_cancelled(stop)) return cancelled_wait<void>(what);
  if (!is_open() || transport_.has_peer_ended()) return Promise<void>::resolve();
  if (!end_waits_) end_waits_ = std::make_unique<EndWaits>(what());
  record_site(site);
  return end_waits_->add(stop, site);
}

void StreamCore::tell_of_end() noexcept {
  if (end_waits_ && !end_waits_->empty() && (!is_open() || transport_.has_peer_ended()))
    end_waits_->fulfil_all();
}

void StreamCore::on_last_handle_gone() noexcept {
  if (!is_open()) return;
  if (childs_input && childs_input->writes_.bytes_sent() + childs_input->queued_bytes() == 0)
    childs_input = nullptr;
  state_ = State::closing;
  self_ = shared_from_this();
  output_.at = active_at_ = peers_time();
  clear_timer(std::exchange(timer_, {}));
  reads_.close();
  tell_of_end();
  if (!transport_.inherited()) flush();
  child = nullptr;
  if (writes_.any_over()) queue_progress();
  after_change();
}

void StreamCore::reset() noexcept {
  if (medium() == Medium::standard && is_open()) {
    reads_.cancel_all();
    return after_change();
  }
  if (held_.linked()) flush_now();  // Outside a burst, the reply would have been sent already.
  if (transport_) transport_->abort();
  writes_.loss_is_known = true;
  shut(ECANCELED);
}

void StreamCore::fail(int error, const char* cause) noexcept {
  if (medium() == Medium::standard) {
    writes_.fail_all(error);
    return after_change();
  }
  transport_.broken = error;
  transport_.thrown = failure_of(error, [&] { return describe("write to") + ": " + cause; });
  if (writes_.lost == 0) writes_.lost = error;
  if (!reads_.empty()) reads_.fail_all(failure(error, "read from"));
  transport_->abort();
  state_ = State::failed;
  shut(error);
}

void StreamCore::check_can_move(const char* operation) {
  if (is_open()) flush();
  const auto refuse = [&](int error, const char* why) {
    throw os_error(error, describe(operation) + why);
  };
  if (const int error = !is_open()               ? closed_error()
                        : transport_.broken != 0 ? transport_.broken
                                                 : writes_.lost;
      error != 0)
    refuse(error, "");
  if (writes_.ended()) refuse(EPIPE, ", which has been ended");
  if (writes_.any_promise()) refuse(EBUSY, ", on which a write waits");
}

std::pair<std::unique_ptr<Transport>, std::string> StreamCore::hand_over() {
  check_can_move("take over");
  if (has_writes())
    throw os_error(EBUSY, describe("take over") + ", which is still being written to");
  state_ = State::closed;
  std::string unread = reads_.close();
  return {let_go_of_transport(ECANCELED), std::move(unread)};
}

ReleasedStream StreamCore::release() {
  check_can_move("release");
  ReleasedStream released;
  released.parts_ = std::make_shared<ReleasedParts>();
  if (!transport_.is_plain_socket())
    throw os_error(EOPNOTSUPP, describe("release") + ", which is not a real socket");
  released.parts_->was_connected = true;
  released.parts_->unsent = writes_.take_bytes();
  released.parts_->socket = transport_.system()->release();
  // Unless the socket is adopted, its peer must not mistake partial data for complete data.
  if (!released.parts_->unsent.empty()) reset_on_close(released.parts_->socket.get());
  state_ = State::closed;
  released.parts_->unread = reads_.close();
  shut(ECANCELED);
  return released;
}

bool StreamCore::is_delivered() const noexcept {
  return state_ == State::lingering && writes_.empty() && !childs_input &&
         (output_.undelivered == 0 || medium() > Medium::tcp);
}

// TCP answers input on a closed socket with a reset, which throws away all that has not yet reached
// the peer. So a connection stays open, and its input is discarded, until that can do no harm.
[[gnu::noinline]] void StreamCore::linger() noexcept {
  // How long to wait for the peer to end its side, since some systems drop unread bytes on a reset.
  constexpr Duration courtesy = 1s;
  TICKLOOP_ASSERT(!is_open() && reads_.empty());
  if (transport_.inherited()) return shut(ECANCELED);
  const bool sends_end = transport_.is_connection() || transport_.is_layered();
  if (state_ == State::closing && !writes_.any_unsent() &&
      (!sends_end || transport_.end() != EAGAIN))
    state_ = State::lingering;
  const bool has_sent_all = state_ == State::lingering && writes_.empty();
  if (has_sent_all) tell_closers(0);

  const TimePoint now = peers_time();
  const bool listens = transport_.is_connection() || childs_input;
  // Skip the read if a real socket has reported no input. New input will call `linger` again.
  const bool is_quiet = transport_.system() != nullptr && writes_.bytes_sent() != 0 &&
                        !transport_.lowest().may_have_input();
  const bool heard = listens && !is_quiet && transport_.discard_input();
  if (heard) active_at_ = now;
  // Once no more input can arrive, it is safe to close: the kernel sends the rest by itself.
  if (has_sent_all && (!listens || transport_.input_is_over() ||
                       (writes_.bytes_sent() == 0 && !heard && !childs_input)))
    return shut(0);
  output_.sample(transport_, writes_.bytes_sent(), now);
  if (childs_input && childs_input->writes_.any_unsent()) output_.at = now;
  if ((is_delivered() || childs_input) && now - output_.at >= courtesy) return shut(0);
  if (transport_.may_be_given_up() && now - output_.at >= long_stall) {
    if (medium() == Medium::custom) transport_->abort();
    return shut(ETIMEDOUT);
  }
  set_referenced(!is_delivered());
  if (heard && !transport_.input_is_over()) queue_progress();
  plan_look();
}

void StreamCore::tell_closers(int error) noexcept {
  if (closers_.empty()) return;
  if (error != ETIMEDOUT) error = error_at_end() == ECANCELED ? 0 : error_at_end();
  while (Close* next = closers_.next()) {
    const std::exception_ptr reason =
        error != 0 && next->promise()->has_handles() ? failure(error, "close") : nullptr;
    const auto tell = [closed = next->finish(), reason] {
      reason && closed->has_handles() ? closed->reject(reason)
                                      : static_cast<StateOf<void>&>(*closed).fulfil();
    };
    try {
      enqueue(Source::close, TaskInit(tell), site());
    } catch (const std::bad_alloc&) {
      tell();
    }
  }
}

void StreamCore::finish_writes(Teardown& teardown) noexcept {
  using enum Teardown::Of;
  if (!transport_ || transport_.inherited() || teardown.of == io) return;
  const std::shared_ptr<StreamCore> keep = shared_from_this();
  if (transport_.system() == nullptr) {
    // A user's transport cannot be waited for, and in `exit` it may not be called.
    if (medium() != Medium::custom || teardown.of != loop || process_is_exiting()) return;
    flush();
    if (writes_.any_unsent()) shut(ETIMEDOUT);
    return;
  }
  const std::uint64_t sent = writes_.bytes_sent();
  const bool had_unsent = writes_.any_unsent();
  // Keep a standard stream open, since a later static destructor may still print.
  if (teardown.of == loop && (medium() != Medium::standard || error_at_end() != 0))
    on_last_handle_gone();
  if (Feed* feed = writes_.awaited_feed();
      feed != nullptr && (teardown.of == loop || medium() >= Medium::file))
    feed->want_piece_now();
  if (transport_ && (!is_open() || writes_.any_unsent())) {
    transport_.system()->assume_ready();
    transport_.system()->notify_now();
  }
  if (writes_.bytes_sent() != sent || active_at_ >= teardown.now) teardown.note_progress();
  if (had_unsent && !writes_.any_unsent() && medium() == Medium::file) teardown.go_on();
  if (!transport_ || (is_open() && !writes_.any_unsent())) return;
  if (teardown.of == last_io && medium() < Medium::file) return teardown.ask_again(*this);
  if (is_delivered()) return shut(0);
  if (writes_.any_unsent() && transport_.is_borrowed_socket() && transport_.discard_input())
    teardown.note_progress();

  output_.sample(transport_, writes_.bytes_sent(), teardown.now);
  const TimePoint progressed_at = std::max(output_.at, teardown.began);
  const TimePoint limit = writes_.any_unsent() && !writes_.any_wanted() ? teardown.began
                          : medium() == Medium::standard                ? never
                          : medium() == Medium::file
                              ? progressed_at + long_stall
                              : std::min(std::max(progressed_at, active_at_) + short_stall,
                                         teardown.began + long_stall);
  if (teardown.now < std::min(limit, teardown.deadline)) return teardown.wait_for(*this);
  shut(ETIMEDOUT);
}

void StreamCore::on_loop_destroyed() noexcept {
  if (!transport_.inherited()) flush();
  if (!transport_.inherited() && !writes_.any_unsent() && transport_.is_connection())
    transport_.end();
  shut(ECANCELED);
}

// The shutdown's report has already listed the writes that this drops.
void StreamCore::on_shutdown() noexcept {
  if (!transport_.inherited()) flush();
  if (medium() == Medium::standard && is_open()) {
    writes_.fail_all(ECANCELED);
    if (writes_.lost == ECANCELED) writes_.lost = 0;
    return reset();
  }
  if (writes_.any_unsent() || transport_.system() == nullptr) return on_loop_destroyed();
  on_last_handle_gone();
}

void StreamCore::shut(int error) noexcept { let_go_of_transport(error); }

[[gnu::noinline]] std::unique_ptr<Transport> StreamCore::let_go_of_transport(int error) noexcept {
  if (!transport_) return nullptr;
  const std::shared_ptr<StreamCore> keep = std::move(self_);
  state_ = std::max(state_, State::closed);
  // Reset, so that the peer does not mistake a truncated stream for a complete one.
  if (writes_.any_unsent()) transport_->abort();
  std::unique_ptr<Transport> transport = transport_.let_go();
  flush_.try_unlink();
  progress_.try_unlink();
  answer_.try_unlink();
  held_.try_unlink();
  look_.try_unlink();
  reads_.close();
  writes_.fail_all(error);
  tell_closers(error);
  tell_of_end();
  child = nullptr;
  if (const int lost = error_at_end(); lost != 0 && lost != ECANCELED && medium() >= Medium::file)
    report_line([&] { return "output was lost: " + text_of(failure(lost, "write to")); });
  clear_timer(timer_);
  detach();
  return transport;
}

}  // namespace tickloop::detail
