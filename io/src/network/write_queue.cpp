#include "network/write_queue.hpp"

#include <array>
#include <tuple>

#include "network/stream_core.hpp"

namespace tickloop::detail {

class WriteQueue::Write final : public PendingWait, public LinkFor<WriteQueue>, public OnLoopHeap {
 public:
  Write(WriteQueue& queue, std::string&& text, const Bytes& bytes,
        Then last_step = Then::report) noexcept
      : owned(std::move(text)), shared(bytes), then(last_step), queue_(queue) {
    queue.unsent_.push_back(*this);
    queue.queued_bytes_ += rest().size();
    ++queue.wanted_;
    queue.ends_ += ends() ? 1 : 0;
  }
  ~Write() override {
    LinkFor<WriteQueue>::unlink();
    queue_.wanted_ -= wanted_ ? 1 : 0;
  }

  /// Not called for a `send`, which has no promise.
  void promise_to(PromiseState& result, const std::stop_token& stop, Site origin) noexcept {
    site = origin;
    begin_wait(&result, Role::unowned, stop);
  }
  using PendingWait::stop_listening;

  bool ends() const noexcept { return then == Then::end; }
  bool has_begun() const noexcept { return sent != 0 || has_sent_a_piece; }
  bool awaits_more() const noexcept { return feed && feed->has_more; }
  std::size_t bytes_left() const noexcept { return pipe ? pipe->size() : rest().size(); }
  bool is_wanted() const noexcept { return wanted_; }
  std::string_view rest() const noexcept {
    return (shared.empty() ? std::string_view(owned) : shared.view()).substr(sent);
  }

  /// `outcome` is an error number, or 0 for success. Only the first call has an effect.
  void settle(int outcome) noexcept {
    if (!std::exchange(wanted_, false)) return;
    --queue_.wanted_;
    // As with `close`, if nobody holds the promise of a failed `end`, the stream's next call
    // reports the error.
    if (outcome == 0 && feed) {
      static_cast<StateOf<std::uint64_t>*>(promise())->fulfil(feed->count);
    } else if (feed && feed->failure) {
      queue_.stream_.failure(outcome, "write to");  // Marks the error as reported.
      promise()->reject(feed->failure);
    } else if (outcome == 0 || (then == Then::pass && outcome != ECANCELED) ||
               (ends() && !promise()->has_handles())) {
      static_cast<StateOf<void>*>(promise())->fulfil();
    } else if (outcome == ECANCELED) {
      promise()->reject(cancellation());
    } else {
      // A child need not read its input.
      if (outcome == EPIPE && queue_.stream_.medium() == Medium::child) promise()->mark_handled();
      promise()->reject(queue_.stream_.failure(outcome, "write to"));
    }
  }

  /// A write that has begun is still sent whole, or the peer would get part of a message.
  void withdraw() noexcept {
    settle(ECANCELED);
    if (has_begun()) return;
    queue_.ends_ -= ends() ? 1 : 0;
    queue_.queued_bytes_ -= bytes_left();
    delete this;
  }

  std::string owned;
  const Bytes shared;
  /// Used instead of `owned` and `shared`.
  std::shared_ptr<KernelPipe> pipe;
  std::unique_ptr<Feed> feed;
  /// How many bytes of `owned` or `shared` have been sent.
  std::size_t sent = 0;
  int error = 0;
  const Then then;
  bool has_sent_a_piece = false;

 private:
  std::string describe() const override { return queue_.stream_.describe("write to"); }
  void cancel() noexcept override {
    StreamCore& stream = queue_.stream_;
    // If the write was only waiting for its feed, no transport event will restart the queue.
    if (feed) stream.queue_progress();
    withdraw();
    stream.after_change();
  }

  WriteQueue& queue_;
  bool wanted_ = true;
};

void WriteQueue::append(std::string_view bytes) {
  constexpr std::size_t first_room = 1024;
  constexpr std::size_t most_joined = 16'384;
  Write* last = unsent_.empty() ? nullptr : &unsent_.back();
  if (last == nullptr || last->promise() != nullptr || !last->shared.empty() || last->pipe ||
      last->owned.size() + bytes.size() > most_joined) {
    new Write(*this, std::string(bytes), {});
    return;
  }
  if (last->owned.capacity() < first_room) last->owned.reserve(first_room);
  last->owned += bytes;
  queued_bytes_ += bytes.size();
}

void WriteQueue::add(std::string&& bytes) {
  if (bytes.size() < shortest_piece && !unsent_.empty()) return append(bytes);
  new Write(*this, std::move(bytes), {});
}

void WriteQueue::add(const Bytes& bytes) {
  if (bytes.size() < shortest_piece) return append(bytes.view());
  new Write(*this, {}, bytes);
}

void WriteQueue::add(Piece&& piece) {
  if (!piece.pipe) return add(std::move(piece.bytes));
  Write& write = *new Write(*this, {}, {});
  write.pipe = std::move(piece.pipe);
  queued_bytes_ += write.bytes_left();
}

Promise<void> WriteQueue::add_write(std::string&& owned, const Bytes& shared, Then then,
                                    const std::stop_token& stop, Site site) {
  auto promise = new_promise<void>();
  (new Write(*this, std::move(owned), shared, then))
      ->promise_to(Access::state(promise), stop, site);
  return promise;
}

Promise<std::uint64_t> WriteQueue::add_feed(std::unique_ptr<Feed> feed, const std::stop_token& stop,
                                            Site site) {
  auto promise = new_promise<std::uint64_t>();
  Write& write = *new Write(*this, {}, {});
  write.feed = std::move(feed);
  write.promise_to(Access::state(promise), stop, site);
  return promise;
}

Feed* WriteQueue::awaited_feed() const noexcept {
  if (unsent_.empty()) return nullptr;
  const Write& first = unsent_.front();
  return first.awaits_more() && first.bytes_left() == 0 ? first.feed.get() : nullptr;
}

void WriteQueue::refill(Piece&& piece) noexcept {
  Write& write = unsent_.front();
  TICKLOOP_ASSERT(write.feed && write.bytes_left() == 0);
  queued_bytes_ += piece.size();
  write.has_sent_a_piece = write.has_begun();
  write.sent = 0;
  write.owned = std::move(piece.bytes);
  write.pipe = std::move(piece.pipe);
}

[[gnu::flatten]] void WriteQueue::flush(OpenTransport& transport) noexcept {
  while (!unsent_.empty()) {
    Write& first = unsent_.front();
    if (!first.has_begun() && first.stop_requested()) {
      first.withdraw();
    } else if (first.bytes_left() == 0 && !first.awaits_more()) {
      const int error = first.ends()      ? transport.end()
                        : first.sent != 0 ? transport.flush()
                                          : transport.broken;
      if (error == EAGAIN) return;
      finish_first(error != 0 || first.has_begun() ? error : lost);
    } else if (const int error = send_first(transport); error != 0) {
      if (error == EAGAIN) return;
      // The fault may be on our side, and the peer must not mistake the stream for complete.
      if (transport.broken != 0) transport->abort();
      while (!unsent_.empty()) finish_first(error);
    }
  }
}

int WriteQueue::send_first(OpenTransport& transport) noexcept {
  Write& first = unsent_.front();
  if (first.bytes_left() == 0) {
    if (transport.broken != 0) return transport.broken;
    first.feed->want_piece();
    return EAGAIN;
  }
  transport.expect_end(!stream_.is_open() && &first == &unsent_.back() && !first.awaits_more());
  if (!first.pipe) {
    const Transfer sent = send_pieces(transport);
    if (sent.error == 0) note_sent(sent.bytes);
    if (sent.error == EAGAIN) note_held(sent.bytes);
    return sent.error;
  }
  const Transfer sent = transport.send_from(*first.pipe);
  bytes_sent_ += sent.bytes;
  queued_bytes_ -= sent.bytes;
  first.has_sent_a_piece = first.has_sent_a_piece || sent.bytes != 0;
  if (sent.error != 0) return sent.error;
  first.pipe.reset();
  if (!first.awaits_more()) finish_first(0);
  return 0;
}

Transfer WriteQueue::send_pieces(OpenTransport& transport) const noexcept {
  const std::string_view first = unsent_.front().rest();
  return &unsent_.front() == &unsent_.back() || unsent_.front().awaits_more()
             ? transport.send({&first, 1})
             : send_several(transport);
}

[[gnu::noinline]] Transfer WriteQueue::send_several(OpenTransport& transport) const noexcept {
  std::array<std::string_view, most_pieces> pieces;
  std::size_t count = 0;
  const bool stops_early = unsent_.any_of([&](const Write& write) {
    if (count != 0 && (write.stop_requested() || write.pipe || write.awaits_more())) return true;
    if (count != 0 && write.ends()) {
      transport.expect_end(true);
      return true;
    }
    if (!write.rest().empty()) pieces[count++] = write.rest();
    return count == pieces.size();
  });
  if (!stops_early) transport.expect_end(!stream_.is_open());
  return transport.send(std::span(pieces).first(count));
}

void WriteQueue::note_sent(std::size_t bytes) noexcept {
  bytes_sent_ += bytes;
  while (bytes != 0 && !unsent_.empty()) {
    Write& write = unsent_.front();
    const std::size_t part = std::min(bytes, write.rest().size());
    write.sent += part;
    queued_bytes_ -= part;
    bytes -= part;
    if (write.awaits_more()) return;
    if (write.rest().empty()) finish_first(0);
  }
}

void WriteQueue::note_held(std::size_t bytes) noexcept {
  bytes_sent_ += bytes;
  TICKLOOP_ASSERT(bytes <= queued_bytes_);
  queued_bytes_ -= bytes;
  std::ignore = unsent_.any_of([&](Write& write) {
    const std::size_t part = std::min(bytes, write.rest().size());
    write.sent += part;
    return (bytes -= part) == 0;
  });
}

void WriteQueue::finish_first(int error) noexcept {
  Write& write = unsent_.front();
  TICKLOOP_ASSERT(queued_bytes_ >= write.bytes_left());
  queued_bytes_ -= write.bytes_left();
  if (error != 0) note_loss(write, error);
  if (write.promise() == nullptr) {
    delete &write;
    return;
  }
  write.error = error;
  if (write.feed) write.feed->has_more = false;
  write.stop_listening();
  over_.push_back(unsent_.pop_front());
}

[[gnu::noinline]] void WriteQueue::note_loss(const Write& write, int error) noexcept {
  const bool has_bytes = !write.owned.empty() || !write.shared.empty() || write.pipe || write.feed;
  if (lost != 0 ||
      (write.promise() != nullptr && (error == ECANCELED || !(has_bytes || write.ends()))))
    return;
  lost = error;
  Losses* losses = unheard_losses();
  if (losses == nullptr || !has_bytes || !write.is_wanted() ||
      (error == EPIPE && stream_.medium() == Medium::child))
    return;
  losses->add(text_of(failure_of(error, [&] {
    return stream_.describe("write to") + " (" +
           (write.awaits_more() ? "a part of a file and " : "") +
           std::to_string(queued_bytes_ + write.bytes_left()) + " bytes unsent)";
  })));
  loss_is_known = true;
}

std::size_t WriteQueue::bytes_behind_first() const noexcept {
  return unsent_.empty() ? 0 : queued_bytes_ - unsent_.front().bytes_left();
}

bool WriteQueue::settle() noexcept {
  const bool any = !over_.empty();
  while (!over_.empty()) {
    const std::unique_ptr<Write> write(&over_.front());
    write->settle(write->error);
  }
  return any;
}

void WriteQueue::fail_all(int error) noexcept {
  while (!unsent_.empty()) finish_first(error);
  settle();
  TICKLOOP_ASSERT(queued_bytes_ == 0 && wanted_ == 0);
}

bool WriteQueue::any_promise() const noexcept {
  return unsent_.any_of([](Write& write) {
    return write.feed || (write.promise() != nullptr && write.promise()->pending());
  });
}

std::string WriteQueue::take_bytes() {
  std::string bytes;
  unsent_.for_each([&](Write& write) {
    if (write.pipe) write.owned = write.pipe->take_bytes();
    write.pipe.reset();
    bytes += write.rest();
  });
  fail_all(0);
  return bytes;
}

}  // namespace tickloop::detail
