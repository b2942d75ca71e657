// The ways in which a stream ends.

#include <sys/socket.h>

#include "network/stream_core.hpp"

namespace tickloop::detail {

Promise<void> StreamCore::close(const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return cancelled_wait<void>([this] { return describe("close"); });
  if (!attached() && (current_context == nullptr || error_at_end() == 0))
    return Promise<void>::resolve();
  Promise<void> closed = closers_.add_new<void>(stop, site, *this);
  record_site(site);
  !transport_ || (sent_end_ && writes_.empty()) ? tell_closers(0) : on_last_handle_gone();
  return closed;
}

void StreamCore::on_last_handle_gone() noexcept {
  if (std::exchange(closing_, true)) return;
  self_ = shared_from_this();
  clear_timer(std::exchange(timer_, {}));
  reads_.close();
  flush();
  if (writes_.any_over()) queue_progress();
  after_change();
}

void StreamCore::reset() noexcept {
  if (transport_) transport_->abort();
  shut(ECANCELED);
  loss_is_known_ = true;
}

void StreamCore::fail(int error, const char* cause) noexcept {
  failed_ = true;
  transport_.broken = error;
  transport_.thrown = failure_of(error, [&] { return describe("write to") + ": " + cause; });
  if (writes_.lost == 0) writes_.lost = error;
  if (!reads_.empty()) reads_.fail_all(failure(error, "read from"));
  transport_->abort();
  shut(error);
}

void StreamCore::check_can_move(const char* operation) {
  if (!closing_) flush();
  const auto refuse = [&](int error, const char* why) {
    throw os_error(error, describe(operation) + why);
  };
  if (const int error = closing_                 ? closed_error()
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
  closing_ = true;
  std::string unread = reads_.close();
  return {let_go_of_transport(ECANCELED), std::move(unread)};
}

ReleasedStream StreamCore::release() {
  check_can_move("release");
  ReleasedStream released;
  // NOLINTNEXTLINE(modernize-make-shared): it has a deleter
  released.parts_.reset(new ReleasedParts, [](ReleasedParts* parts) {
    const struct linger at_once{.l_onoff = 1, .l_linger = 0};
    // Nobody adopted it, and its peer must not take the part for the whole.
    if (parts->socket.valid() && !parts->unsent.empty())
      setsockopt(parts->socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    delete parts;
  });
  if (!transport_.is_plain_socket())
    throw os_error(EOPNOTSUPP, describe("release") + ", which is not a real socket");
  released.parts_->was_connected = true;
  released.parts_->unsent = writes_.take_bytes();
  released.parts_->socket = transport_.system()->release();
  closing_ = true;
  released.parts_->unread = reads_.close();
  shut(ECANCELED);
  return released;
}

TimePoint StreamCore::peers_time() const noexcept {
  return transport_.system() != nullptr ? std::chrono::steady_clock::now() : loop_time();
}

[[gnu::noinline]] void StreamCore::linger() {
  using enum Lingering::Verdict;
  TICKLOOP_ASSERT(closing_ && reads_.empty());
  if (transport_.inherited()) return shut(ECANCELED);
  const TimePoint now = peers_time();
  if (!lingering_) lingering_.emplace(now);
  if (!writes_.any_unsent() && !sent_end_) sent_end_ = transport_.end() != EAGAIN;
  if (writes_.empty() && sent_end_) tell_closers(0);

  const Lingering::Verdict verdict =
      lingering_->look(transport_, writes_.bytes_sent(), !sent_end_, now);
  if (verdict == stuck) {
    transport_->abort();
    return shut(ETIMEDOUT);
  }
  if (verdict == done && writes_.empty()) return shut(0);
  set_referenced(verdict != delivered || !writes_.empty());
  if (lingering_->more_input()) queue_progress();
  if (timer_ == TimerId{} && !transport_.is_pipe()) look_again_later();
}

void StreamCore::look_again_later() {
  // A simulated clock would race through these timers while a real peer reads.
  if (transport_.system() != nullptr && clock_is_simulated()) return;
  const auto look = [this] {
    timer_ = {};
    on_ready();
  };
  timer_ = run_as_io_at(later(loop_time(), Lingering::interval), TaskInit(look), site());
}

void StreamCore::tell_closers(int error) noexcept {
  if (closers_.empty()) return;
  if (error != ETIMEDOUT) error = error_at_end() == ECANCELED ? 0 : error_at_end();
  const std::exception_ptr reason = error != 0 ? failure(error, "close") : nullptr;
  while (Close* next = closers_.next()) {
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

// The report of a shutdown has named what this drops.
void StreamCore::on_shutdown() noexcept { end_with_loop(); }

void StreamCore::on_loop_destroyed() noexcept {
  flush_pipe_blocking();
  end_with_loop();
}

void StreamCore::flush_pipe_blocking() noexcept {
  if (!transport_.is_pipe() || transport_.inherited()) return;
  const TimePoint end = std::chrono::steady_clock::now() + Lingering::patience;
  flush();
  for (std::uint64_t before = ~std::uint64_t{0};
       writes_.any_unsent() && writes_.bytes_sent() != before &&
       std::chrono::steady_clock::now() < end;
       flush()) {
    before = writes_.bytes_sent();
    transport_.system()->block_for_progress(Lingering::short_patience);
  }
}

void StreamCore::end_with_loop() noexcept {
  if (!transport_.inherited()) flush();
  if (writes_.any_unsent() || transport_.inherited()) return shut(ECANCELED);
  // It is seen off once every other stream has ended, since its peer may be one of them.
  closing_ = true;
  if (!self_) self_ = shared_from_this();
  if (!lingering_) lingering_.emplace(peers_time());
  transport_.end();
  if (lingering_->look(transport_, writes_.bytes_sent(), false, peers_time()) !=
          Lingering::Verdict::delivering ||
      transport_.system() == nullptr)
    shut(ECANCELED);
}

void StreamCore::finish_closing(TimePoint deadline) noexcept {
  if (!lingering_) return;
  lingering_->finish_blocking(transport_, writes_.bytes_sent(), deadline);
  shut(ECANCELED);
}

void StreamCore::on_process_exit() noexcept {
  if (transport_.system() == nullptr || transport_.inherited()) return;
  flush();
  flush_pipe_blocking();
  // The peer must not take the part for the whole.
  if (writes_.any_unsent()) transport_->abort();
  if (sent_end_ && lingering_) lingering_->finish_blocking(transport_, writes_.bytes_sent(), never);
}

void StreamCore::shut(int error) noexcept { let_go_of_transport(error); }

[[gnu::noinline]] std::unique_ptr<Transport> StreamCore::let_go_of_transport(int error) noexcept {
  if (!transport_) return nullptr;
  const std::shared_ptr<StreamCore> keep = std::move(self_);
  closing_ = true;
  // The peer must not take a stream that was cut short for one that ended.
  if (writes_.any_unsent()) transport_->abort();
  std::unique_ptr<Transport> transport = transport_.let_go();
  flush_.try_unlink();
  progress_.try_unlink();
  reads_.close();
  writes_.fail_all(error);
  tell_closers(error);
  clear_timer(timer_);
  detach();
  return transport;
}

}  // namespace tickloop::detail
