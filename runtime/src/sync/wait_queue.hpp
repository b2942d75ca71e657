// Waits that are served in order: reads, accepts, receives and acquires. Loop thread only.
//
// One that is cancelled, or whose promise nobody can see any more, leaves in constant time and
// takes nothing.
#pragma once

#include <string>

#include "sync/cancellation.hpp"

namespace tickloop::detail {

/// What the waits of a queue wait for.
class WaitSource {
 public:
  /// As "read from host:80".
  virtual std::string describe_wait() const = 0;
  /// What a list of waiters calls them, unless they keep the loop alive and are listed there.
  virtual const char* wait_name() const noexcept { return nullptr; }
  /// One has left without being served.
  virtual void on_wait_withdrawn() noexcept {}

 protected:
  ~WaitSource() = default;
};

/// It is the first reaction of its promise, and owns itself.
class QueuedWait : public Microtask, CancellableWait, public OnLoopHeap {
 public:
  QueuedWait(WaitSource& source, PromiseState& promise, const std::stop_token& stop,
             Site origin) noexcept
      : Microtask(origin), source_(source), promise_(&promise) {
    place_.wait = this;
    promise.observe(*this);
    promise.watch_handles(true);
    join_current_owner(false);
    listen(stop, origin);
  }
  virtual ~QueuedWait() {
    place_.unlink();
    if (promise_.get() != nullptr) let_go_of_promise();
  }

  // Each of these ends it.

  /// Gives the promise, for the caller to settle.
  Producer<PromiseState> finish() noexcept {
    Producer<PromiseState> promise = let_go_of_promise();
    delete this;
    return promise;
  }

  template <class T, class... Args>
  void give(Args&&... args) noexcept {
    static_cast<StateOf<T>&>(*finish()).fulfil(std::forward<Args>(args)...);
  }

  /// If `settle` throws, it must have left the promise pending, and this goes on waiting.
  template <class F>
  void settle_with(const F& settle) {
    settle(*promise_);
    finish();
  }

  void fail(std::exception_ptr reason) noexcept { finish()->reject(std::move(reason)); }

 private:
  template <class Wait>
  friend class WaitQueue;

  struct Place : Link {
    QueuedWait* wait;
  };

  Producer<PromiseState> let_go_of_promise() noexcept {
    promise_->withdraw(*this);
    promise_->watch_handles(false);
    return std::move(promise_);
  }

  void fail_as_cancelled() noexcept {
    fail(cancellation_of([this] { return source_.describe_wait(); }));
  }

  void cancel() noexcept override {
    WaitSource& source = source_;
    fail_as_cancelled();
    source.on_wait_withdrawn();
  }

  void on_unwanted() noexcept override {
    const DestroyingWork unwanted;
    cancel();
  }

  const char* describe() const noexcept override { return source_.wait_name(); }
  void run() override { drop(); }
  void drop() noexcept override {
    WaitSource& source = source_;
    const Producer<PromiseState> promise = finish();
    source.on_wait_withdrawn();
  }

  WaitSource& source_;
  Producer<PromiseState> promise_;
  Place place_;
};

template <class Wait = QueuedWait>
class WaitQueue {
 public:
  explicit WaitQueue(WaitSource& source) noexcept : source_(source) {}
  ~WaitQueue() { cancel_all(); }

  /// `stop` has not been requested. `details` go to the constructor of a derived `Wait`.
  template <class... Details>
  void add(PromiseState& promise, const std::stop_token& stop, Site site, Details&&... details) {
    queue_.push_back(
        (new Wait(source_, promise, stop, site, std::forward<Details>(details)...))->place_);
  }

  template <class T, class... Details>
  Promise<T> add_new(const std::stop_token& stop, Site site, Details&&... details) {
    auto promise = Access::make<Promise<T>>(new StateOf<T>);
    add(Access::state(promise), stop, site, std::forward<Details>(details)...);
    return promise;
  }

  /// The first that still wants something, or null.
  Wait* next() noexcept {
    while (!queue_.empty()) {
      QueuedWait& wait = *queue_.front().wait;
      if (wait.stop_requested()) {
        wait.cancel();
      } else if (wait.promise_->has_consumer()) {
        return static_cast<Wait*>(&wait);
      } else {
        wait.on_unwanted();
      }
    }
    return nullptr;
  }

  bool empty() const noexcept { return queue_.empty(); }

  void cancel_all() noexcept {
    while (!queue_.empty()) queue_.front().wait->fail_as_cancelled();
  }

 private:
  WaitSource& source_;
  List<QueuedWait::Place> queue_;
};

}  // namespace tickloop::detail
