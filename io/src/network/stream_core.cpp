#include "network/stream_core.hpp"

#include <algorithm>
#include <array>

namespace tickloop::detail {

StreamCore::StreamCore(std::unique_ptr<Socket> socket, Site site)
    : socket_(std::move(socket)), peer_(socket_->address) {
  attach(site, false);
  socket_->owner = this;
}

std::string StreamCore::describe() const {
  return reads_.empty() ? describe_writing() : describe_wait();
}

[[gnu::noinline]] std::string StreamCore::describe(const char* operation) const {
  return operation + (" " + to_string(peer_));
}

std::exception_ptr StreamCore::failure(int error, const char* operation) const noexcept {
  return failure_of(error, [&] { return describe(operation); });
}

Promise<std::string> StreamCore::read(std::size_t most, const std::stop_token& stop, Site site) {
  if (most == 0)
    throw std::invalid_argument("tickloop: a read of no bytes could not be told from the end");
  if (stop.stop_requested())
    return cancelled_at_once<std::string>([this] { return describe_wait(); });
  if (closing_) return fail_later<std::string>(failure(EBADF, "read from"), site);
  reads_.next();  // Clears away those that were given up on.
  // Never served within this call: a busy peer could then keep a checkpoint going for ever.
  record_site(site);
  if (may_have_input()) queue_on_ready();
  Promise<std::string> result = reads_.add_new<std::string>(stop, site, most);
  set_referenced(true);
  return result;
}

Promise<void> StreamCore::write(std::string bytes, bool ends, const std::stop_token& stop,
                                Site site) {
  if (stop.stop_requested()) return cancelled_at_once<void>([this] { return describe_writing(); });
  if (closing_ || (writes_.ended() && !ends))
    return fail_later<void>(failure(closing_ ? EBADF : EPIPE, "write to"), site);
  record_site(site);
  const bool is_first = !writes_.any_unsent();
  Promise<void> result = writes_.add(std::move(bytes), ends);
  if (is_first) {
    writes_.flush(*socket_, broken_);
    if (const int error = writes_.take_back_failure(); error != 0)
      return fail_later<void>(failure(error, "write to"), site);
    if (writes_.any_over()) queue_on_ready();
  }
  writes_.cancel_latest_on(stop, site);
  set_referenced(true);
  return result;
}

Promise<void> StreamCore::close(const std::stop_token& stop, Site site) {
  const auto what = [peer = peer_] { return "close " + to_string(peer); };
  if (stop.stop_requested()) return cancelled_at_once<void>(what);
  if (!socket_ || sent_end_) return Promise<void>::resolve();
  Deferred<void> result = with_resolvers();
  closers_.push_back(std::move(result.resolver));
  record_site(site);
  release();
  cancel_on(stop, Access::state(result.promise), what, site);
  return std::move(result.promise);
}

void StreamCore::release() noexcept {
  if (std::exchange(closing_, true)) return;
  self_ = shared_from_this();
  reads_.cancel_all();
  after_change();
}

void StreamCore::reset() noexcept {
  if (socket_) socket_->abort();
  shut(ECANCELED);
}

void StreamCore::record_site(Site site) {
  set_site(site);
  socket_->set_site(site);
}

void StreamCore::queue_on_ready() {
  if (on_ready_queued_) return;
  auto task = [self = shared_from_this()] {
    self->on_ready_queued_ = false;
    self->on_ready();
  };
  enqueue(Source::io, TaskInit(std::move(task)), site());
  on_ready_queued_ = true;
}

bool StreamCore::may_have_input() const noexcept {
  return broken_ != 0 || socket_->may_have_input();
}

// A read is served in a task of its own, so that one which has lost a `race` is withdrawn, in the
// checkpoint before, and takes no bytes.
[[gnu::flatten]] void StreamCore::on_ready() {
  if (!socket_) return;
  writes_.flush(*socket_, broken_);
  const bool settled_a_write = writes_.settle();
  if (!settled_a_write && may_have_input()) serve_read();
  if (!reads_.empty() && may_have_input()) queue_on_ready();
  after_change();
}

void StreamCore::serve_read() {
  Read* read = reads_.next();
  if (read == nullptr) return;
  std::array<char, 65'536> buffer;
  const Transfer got =
      broken_ == ENOMEM
          ? Transfer{}
          : socket_->receive(std::span(buffer).first(std::min(read->most, buffer.size())));
  if (got.error == EAGAIN && broken_ == 0) return;
  if (broken_ == 0) broken_ = got.error;
  if (got.bytes == 0 && broken_ != 0) {
    read->fail(failure(broken_, "read from"));
    return;
  }
  try {
    read->give<std::string>(std::string(buffer.data(), got.bytes));
  } catch (const std::bad_alloc&) {
    // The bytes are lost, so the stream must not go on as if there were no gap.
    broken_ = ENOMEM;
    read->fail(std::current_exception());
  }
}

void StreamCore::after_change() noexcept {
  if (!closing_) [[likely]] {
    set_referenced(!reads_.empty() || writes_.any_awaited());
    return;
  }
  try {
    if (socket_) linger();
  } catch (const std::bad_alloc&) {
    shut(ENOMEM);
  }
}

TimePoint StreamCore::peers_time() const noexcept {
  return socket_->is_real() ? std::chrono::steady_clock::now() : loop_time();
}

[[gnu::noinline]] void StreamCore::linger() {
  using enum Lingering::Verdict;
  if (socket_->inherited()) return shut(ECANCELED);
  const TimePoint now = peers_time();
  if (!lingering_) lingering_.emplace(now);
  if (socket_->is_real()) watch_for_exit();
  if (!writes_.any_unsent() && !std::exchange(sent_end_, true)) socket_->end();
  if (writes_.empty()) tell_closers(0);

  const Lingering::Verdict verdict =
      lingering_->look(*socket_, writes_.bytes_sent(), writes_.any_unsent(), now);
  if (verdict == stuck) {
    socket_->abort();
    return shut(ETIMEDOUT);
  }
  if (verdict == done && writes_.empty()) return shut(0);
  set_referenced(verdict != delivered || !writes_.empty());
  if (lingering_->more_input()) queue_on_ready();
  if (linger_timer_ == TimerId{}) look_again_later();
}

void StreamCore::look_again_later() {
  // A simulated clock would race through these timers while a real peer reads.
  if (socket_->is_real() && clock_is_simulated()) return;
  const auto look = [this] {
    linger_timer_ = {};
    on_ready();
  };
  linger_timer_ = run_as_io_at(later(loop_time(), Lingering::interval), TaskInit(look), site());
}

void StreamCore::tell_closers(int error) noexcept {
  for (const Resolver<void>& closer : std::exchange(closers_, {})) {
    const auto tell = [closer, reason = error == ETIMEDOUT ? failure(error, "close") : nullptr] {
      reason ? closer.reject(reason) : closer.resolve();
    };
    try {
      enqueue(Source::close, TaskInit(tell), site());
    } catch (const std::bad_alloc&) {
      tell();
    }
  }
}

void StreamCore::on_loop_destroyed() noexcept {
  if (writes_.any_unsent() || socket_->inherited()) return shut(ECANCELED);
  // It is seen off once every other stream has ended, since its peer may be one of them.
  closing_ = true;
  if (!self_) self_ = shared_from_this();
  if (!lingering_) lingering_.emplace(peers_time());
  try {
    socket_->end();
    if (lingering_->look(*socket_, writes_.bytes_sent(), false, peers_time()) ==
            Lingering::Verdict::delivering &&
        socket_->is_real())
      return;
  } catch (const std::bad_alloc&) {
    socket_->abort();
  }
  shut(ECANCELED);
}

void StreamCore::finish_closing(TimePoint deadline) noexcept {
  if (!lingering_) return;
  lingering_->finish_blocking(*socket_, writes_.bytes_sent(), deadline);
  shut(ECANCELED);
}

void StreamCore::on_process_exit() noexcept {
  if (sent_end_ && socket_->is_real() && !socket_->inherited())
    lingering_->finish_blocking(*socket_, writes_.bytes_sent(), never);
}

[[gnu::noinline]] void StreamCore::shut(int error) noexcept {
  if (!socket_) return;
  const std::shared_ptr<StreamCore> keep = std::move(self_);
  closing_ = true;
  // The peer must not take a stream that was cut short for one that ended.
  if (writes_.any_unsent()) socket_->abort();
  socket_.reset();
  reads_.cancel_all();
  writes_.fail_all(error);
  tell_closers(error);
  clear_timer(linger_timer_);
  detach();
}

}  // namespace tickloop::detail
