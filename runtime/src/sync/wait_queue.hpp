// Waits that are served in order. Loop thread only.
//
// Most are *takes*, which consume something: reads, receives, accepts, acquires and `next` calls. A
// take joins its queue at the call, but is served only once it has started, and not while it rests;
// see `PromiseState::Demand`. A cancelled or dropped take leaves the queue in constant time, and
// consumes nothing.
#pragma once

#include "sync/pending_wait.hpp"

namespace tickloop::detail {

class AnyWaitQueue;
class QueuedWait;

/// The object that serves a queue's waits, such as a stream or a channel.
class WaitSource {
 public:
  /// Returns text like "read from host:80".
  virtual std::string describe_wait() const { return wait_name(); }
  /// The name of the waits in `Loop::waiters`. Null if they keep the loop alive, and so are listed
  /// by `keeping_alive`.
  virtual const char* wait_name() const noexcept { return nullptr; }
  virtual bool is_fed_by_an_owner() const noexcept { return false; }
  /// Called when a take starts. If it is first and its value is ready, this call may serve it.
  virtual void on_take_started(const QueuedWait& /*take*/) noexcept {}
  /// Called when a wait has left the queue, or begun to rest, without being served.
  virtual void on_wait_withdrawn() noexcept {}

 protected:
  ~WaitSource() = default;
};

class QueuedWait : public PendingWait, public LinkFor<AnyWaitQueue>, public OnLoopHeap {
 public:
  using PendingWait::PendingWait;
  ~QueuedWait() override;
  std::string describe() const override;

  // Each of these functions ends the wait and deletes this object.
  /// Returns the promise, for the caller to fulfil at once.
  Producer<PromiseState> finish() noexcept;
  template <class T, class... Args>
  void give(Args&&... args) noexcept {
    static_cast<StateOf<T>&>(*finish()).fulfil(std::forward<Args>(args)...);
  }
  void fail(std::exception_ptr reason) noexcept;

 private:
  friend class AnyWaitQueue;

  /// Called when the take has lost a choice, or its owner has been cancelled.
  virtual void on_rest() noexcept {}
  /// Called when a resting take is wanted again, and goes to the back of its queue.
  virtual void on_wake() noexcept {}

  enum class Stage : std::uint8_t { unstarted, waiting, resting };

  const char* listed_as() const noexcept final;
  bool waits_for_an_owner() const noexcept final;
  bool is_waiting() const noexcept final { return stage_ != Stage::resting; }
  void run() final { promise()->start_early(); }
  void cancel() noexcept final;
  void on_wanted() noexcept final;
  void on_unwanted() noexcept final;
  void on_unheld() noexcept final;

  Stage stage_ = Stage::waiting;
  AnyWaitQueue* queue_ = nullptr;
};

class AnyWaitQueue {
 public:
  /// A write has no owner, and continues if its promise is dropped.
  enum class Kind : std::uint8_t { takes, plain, writes };

  explicit AnyWaitQueue(WaitSource& source, Kind kind = Kind::takes) noexcept
      : source_(source), kind_(kind) {}
  ~AnyWaitQueue() { cancel_all(); }

  /// `size` and `empty` do not count resting takes.
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  /// Call this before inspecting or closing the source, so that each take appears to have started
  /// when it was called.
  void start_all() noexcept {
    while (!unstarted_.empty()) start_first();
  }
  void cancel_all() noexcept;
  /// Like `cancel_all`, for waits whose event usually never comes, such as a signal. The rejections
  /// do not count as unhandled.
  void cancel_all_quietly() noexcept;
  void for_each(const std::function<void(Work*)>& visit) const {
    for (const auto* waits : {&waiting_, &unstarted_})
      waits->for_each([&](Work& wait) { visit(&wait); });
  }

 protected:
  void add(QueuedWait& wait, PromiseState& promise, const std::stop_token& stop) noexcept;
  /// Rejects `promise` and returns true if its wait must not begin.
  bool refuses(PromiseState& promise, const std::stop_token& stop) const {
    if (kind_ == Kind::writes ? !stop.stop_requested() : !is_cancelled(stop)) return false;
    refuse_as_cancelled(promise, [this] { return source_.describe_wait(); });
    return true;
  }
  QueuedWait* first() const noexcept {
    return !waiting_.empty() ? &waiting_.front() : empty() ? nullptr : &unstarted_.front();
  }
  QueuedWait* next() noexcept { return waiting_.empty() ? nullptr : find_next(); }

 private:
  friend class QueuedWait;

  QueuedWait* find_next() noexcept;
  void start_first() noexcept;

  WaitSource& source_;
  const Kind kind_;
  std::uint32_t size_ = 0;
  /// Every wait in `waiting_` is ahead of every wait in `unstarted_`.
  List<QueuedWait, AnyWaitQueue> waiting_;
  List<QueuedWait, AnyWaitQueue> unstarted_;
  List<QueuedWait, AnyWaitQueue> resting_;
};

template <class Wait = QueuedWait>
class WaitQueue : public AnyWaitQueue {
 public:
  using AnyWaitQueue::AnyWaitQueue;

  /// `details` go to the constructor of a derived `Wait`. Returns null if the wait is refused.
  template <class... Details>
  Wait* add(PromiseState& promise, const std::stop_token& stop, Site site, Details&&... details) {
    if (refuses(promise, stop)) [[unlikely]]
      return nullptr;
    Wait* wait = new Wait(site, std::forward<Details>(details)...);
    AnyWaitQueue::add(*wait, promise, stop);
    return wait;
  }
  template <class T, class... Details>
  Promise<T> add_new(const std::stop_token& stop, Site site, Details&&... details) {
    Promise<T> promise = new_promise<T>();
    add(Access::state(promise), stop, site, std::forward<Details>(details)...);
    return promise;
  }

  /// Returns the first wait that is not resting, or null.
  Wait* first() const noexcept { return static_cast<Wait*>(AnyWaitQueue::first()); }
  /// Returns the first wait that may be served now, or null.
  Wait* next() noexcept { return static_cast<Wait*>(AnyWaitQueue::next()); }
};

}  // namespace tickloop::detail
