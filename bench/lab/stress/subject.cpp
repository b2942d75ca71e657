#include "lab/stress/subject.hpp"

#include <oneapi/tbb/concurrent_queue.h>

#include <asio.hpp>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/atomics.hpp"
#include "peers/uv_loop.hpp"

namespace lab {
namespace {

class TickloopSubject final : public Subject {
 public:
  explicit TickloopSubject(tl::Loop& loop) : loop_(loop) {}

  void begin(Tally& tally) override {
    tally_ = &tally;
    sender_ = loop_.sender();
  }
  bool send(Message message, bool patient) override {
    auto task = [&tally = *tally_, message = std::move(message)] { tally.receive(message); };
    return (patient ? sender_.post(std::move(task)) : sender_.try_post(std::move(task))) ==
           tl::PostResult::accepted;
  }
  void finish() override { sender_ = {}; }
  void run() override { loop_.run(); }

 private:
  tl::Loop& loop_;
  Tally* tally_ = nullptr;
  tl::Sender sender_;
};

/// Gives a peer the capacity that it lacks. Each producer has a share, and looks at the consumer's
/// count only when that seems used up, so the limit costs the peer almost nothing.
class Peer : public Subject {
 public:
  explicit Peer(const StressOptions& options)
      : share_(static_cast<std::uint64_t>(
            std::max<std::int64_t>(options.capacity / options.producers, 1))),
        streams_(static_cast<std::size_t>(options.producers)) {}

  void begin(Tally& tally) override {
    tally_ = &tally;
    streams_ = std::vector<Stream>(streams_.size());
  }

  bool send(Message message, bool patient) final {
    Stream& stream = streams_[message.stream];
    while (message.sequence - stream.known_received >= share_) {
      stream.known_received = stream.received.load(std::memory_order_relaxed);
      if (message.sequence - stream.known_received < share_) break;
      if (!patient) return false;
      std::this_thread::yield();
    }
    push(std::move(message));
    return true;
  }

 protected:
  virtual void push(Message message) = 0;

  void receive(const Message& message) {
    tally_->receive(message);
    streams_[message.stream].received.store(message.sequence + 1U, std::memory_order_relaxed);
  }

 private:
  struct Stream {
    alignas(128) std::uint64_t known_received = 0;
    alignas(128) std::atomic<std::uint64_t> received{0};
  };

  Tally* tally_ = nullptr;
  std::uint64_t share_;
  std::vector<Stream> streams_;
};

/// A vector under a mutex, which the consumer swaps out.
class SwappedVector : public Peer {
 public:
  using Peer::Peer;

  void begin(Tally& tally) final {
    Peer::begin(tally);
    finished = false;
  }

  void finish() final {
    {
      const std::scoped_lock lock(mutex);
      finished = true;
    }
    signal();
  }

 protected:
  virtual void signal() = 0;

  /// Says whether the producers had finished.
  bool drain(std::unique_lock<std::mutex> lock) {
    const bool last = finished;
    running_.swap(incoming);
    lock.unlock();
    for (const Message& message : running_) receive(message);
    running_.clear();
    return last;
  }

  std::mutex mutex;
  std::vector<Message> incoming;
  bool finished = false;

 private:
  void push(Message message) final {
    std::unique_lock lock(mutex);
    incoming.push_back(std::move(message));
    const bool first = incoming.size() == 1;
    lock.unlock();
    if (first) signal();
  }

  std::vector<Message> running_;
};

class MutexSubject final : public SwappedVector {
 public:
  using SwappedVector::SwappedVector;

  void run() override {
    for (bool last = false; !last;) {
      std::unique_lock lock(mutex);
      arrived_.wait(lock, [this] { return finished || !incoming.empty(); });
      last = drain(std::move(lock));
    }
  }

 private:
  void signal() override { arrived_.notify_one(); }

  std::condition_variable arrived_;
};

class LibuvSubject final : public SwappedVector {
 public:
  explicit LibuvSubject(const StressOptions& options) : SwappedVector(options) {
    async_.data = this;
    uv_async_init(loop_.get(), &async_, [](uv_async_t* async) {
      auto& self = *static_cast<LibuvSubject*>(async->data);
      if (self.drain(std::unique_lock(self.mutex))) self.loop_.stop();
    });
  }
  ~LibuvSubject() override { loop_.close_handles(); }

  void run() override { loop_.run(); }

 private:
  void signal() override { uv_async_send(&async_); }

  peers::UvLoop loop_;
  uv_async_t async_{};
};

class AsioSubject final : public Peer {
 public:
  using Peer::Peer;

  void begin(Tally& tally) override {
    Peer::begin(tally);
    context_.restart();
    guard_.emplace(context_.get_executor());
  }
  void finish() override { guard_.reset(); }
  void run() override { context_.run(); }

 private:
  void push(Message message) override {
    asio::post(context_, [this, message = std::move(message)] { receive(message); });
  }

  asio::io_context context_{1};
  std::optional<asio::executor_work_guard<asio::io_context::executor_type>> guard_;
};

class TbbSubject final : public Peer {
 public:
  using Peer::Peer;

  void finish() override { queue_.emplace(); }
  void run() override {
    std::optional<Message> message;
    for (queue_.pop(message); message; queue_.pop(message)) receive(*message);
  }

 private:
  void push(Message message) override { queue_.push(std::move(message)); }

  tbb::concurrent_bounded_queue<std::optional<Message>> queue_;
};

/// A ring and a futex, for one producer: the least that a consumer which sleeps can do.
class FloorSubject final : public Peer {
 public:
  explicit FloorSubject(const StressOptions& options)
      : Peer(options), ring_(static_cast<std::size_t>(options.capacity) + 2) {}

  void finish() override { add(nullptr); }
  void run() override {
    while (true) {
      while (written_.load() == read_) tl::detail::futex_wait(written_, read_, tl::detail::never);
      const std::optional<Message> message = std::move(ring_[read_]);
      read_ = after(read_);
      if (!message) return;
      receive(*message);
    }
  }

 private:
  void push(Message message) override { add(&message); }
  /// Null marks the end.
  void add(Message* message) {
    const std::uint32_t place = written_.load();
    ring_[place].reset();
    if (message != nullptr) ring_[place] = std::move(*message);
    written_.store(after(place));
    tl::detail::futex_wake(written_, 1);
  }
  [[nodiscard]] std::uint32_t after(std::uint32_t place) const {
    return place + 1 == ring_.size() ? 0 : place + 1;
  }

  std::vector<std::optional<Message>> ring_;
  std::atomic<std::uint32_t> written_{0};
  std::uint32_t read_ = 0;
};

}  // namespace

std::unique_ptr<Subject> make_subject(const StressOptions& options, tl::Loop& loop) {
  if (options.subject == "tickloop") return std::make_unique<TickloopSubject>(loop);
  if (options.subject == "libuv") return std::make_unique<LibuvSubject>(options);
  if (options.subject == "asio") return std::make_unique<AsioSubject>(options);
  if (options.subject == "mutex") return std::make_unique<MutexSubject>(options);
  if (options.subject == "floor") return std::make_unique<FloorSubject>(options);
  return std::make_unique<TbbSubject>(options);
}

}  // namespace lab
