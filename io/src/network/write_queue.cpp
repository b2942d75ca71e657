#include "network/write_queue.hpp"

namespace tickloop::detail {

class WriteQueue::Write final : public CancellableWait, public OnLoopHeap {
 public:
  Write(WriteQueue& queue, Resolver<void> resolver, std::string text, bool is_end) noexcept
      : bytes(std::move(text)), ends(is_end), queue_(queue), resolver_(std::move(resolver)) {
    place.write = this;
    queue.unsent_.push_back(place);
    ++queue.awaited_;
    queue.ends_ += ends ? 1 : 0;
  }
  ~Write() {
    place.unlink();
    queue_.awaited_ -= awaited_ ? 1 : 0;
  }

  using CancellableWait::listen;
  using CancellableWait::stop_listening;

  /// With success if `error` is 0. Only the first call counts.
  void settle(int outcome) noexcept {
    if (!std::exchange(awaited_, false)) return;
    --queue_.awaited_;
    const auto what = [this] { return queue_.writer_.describe_writing(); };
    StateOf<void>& state = Access::state(resolver_);
    if (outcome == 0) {
      state.fulfil();
    } else {
      state.reject(outcome == ECANCELED ? cancellation_of(what) : failure_of(outcome, what));
    }
  }

  /// One that has begun is still sent whole, or the peer would get a part of a message.
  void withdraw() noexcept {
    settle(ECANCELED);
    if (sent != 0) return;
    queue_.ends_ -= ends ? 1 : 0;
    delete this;
  }

  Place place;
  const std::string bytes;
  const bool ends;
  std::size_t sent = 0;
  int error = 0;

 private:
  void cancel() noexcept override {
    Writer& writer = queue_.writer_;
    withdraw();
    writer.on_write_cancelled();
  }

  WriteQueue& queue_;
  Resolver<void> resolver_;
  bool awaited_ = true;
};

Promise<void> WriteQueue::add(std::string bytes, bool ends) {
  Deferred<void> result = with_resolvers();
  new Write(*this, std::move(result.resolver), std::move(bytes), ends);
  return std::move(result.promise);
}

void WriteQueue::cancel_latest_on(const std::stop_token& stop, Site site) noexcept {
  if (!unsent_.empty()) unsent_.back().write->listen(stop, site);
}

void WriteQueue::flush(Socket& socket, int& broken) {
  while (!unsent_.empty()) {
    Write& write = *unsent_.front().write;
    if (write.sent == 0 && write.stop_requested()) {
      write.withdraw();
      continue;
    }
    int error = broken == 0 && write.ends ? socket.end() : broken;
    while (error == 0 && write.sent < write.bytes.size()) {
      const Transfer sent = socket.send(std::string_view(write.bytes).substr(write.sent));
      if (sent.error == EAGAIN) return;
      write.sent += sent.bytes;
      bytes_sent_ += sent.bytes;
      error = sent.error;
    }
    // After EPIPE, what the peer sent before it closed can still be read to its end.
    if (error != EPIPE && error != ENOTCONN) broken = error;
    write.error = error;
    write.stop_listening();
    over_.push_back(unsent_.pop_front());
  }
}

int WriteQueue::take_back_failure() noexcept {
  const int error = unsent_.empty() && !over_.empty() ? over_.back().write->error : 0;
  if (error != 0) delete over_.back().write;
  return error;
}

bool WriteQueue::settle() noexcept {
  const bool any = !over_.empty();
  while (!over_.empty()) {
    const std::unique_ptr<Write> write(over_.front().write);
    write->settle(write->error);
  }
  return any;
}

void WriteQueue::fail_all(int error) noexcept {
  settle();
  while (!unsent_.empty()) std::unique_ptr<Write>(unsent_.front().write)->settle(error);
}

}  // namespace tickloop::detail
