// What makes `Promise<T>` a coroutine type. Loop thread only.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <type_traits>
#include <utility>

#include "tickloop/detail/promise/gcc12.hpp"
#include "tickloop/detail/promise/reactions.hpp"

namespace tickloop::detail {

/// A coroutine, as its owner and the queues see it. It lives in the coroutine's frame, so an await
/// allocates nothing.
class Frame : public Continuation {
 public:
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
  static void* operator new(std::size_t size) { return this_context().heap.allocate(size); }
  static void operator delete(void* memory, std::size_t size) noexcept {
    Heap::deallocate(memory, size);
  }

  void run() override {
    if (is_due()) [[likely]]
      resume();
  }
  void drop() noexcept override {
    suspended_ = false;
    coroutine_.destroy();
  }
  [[nodiscard]] const char* listed_as() const noexcept final { return "co_await"; }
  [[nodiscard]] bool is_running() const noexcept final { return !suspended_; }

  void suspend(std::coroutine_handle<> coroutine, Site origin) noexcept {
    coroutine_ = coroutine;
    site = origin;
    suspended_ = true;
  }
  /// Follows `suspend`. Node 10 wraps an awaited promise in another, which takes a microtask
  /// before it is attached and one after it has settled.
  [[gnu::always_inline]] void wait_for(Handle<PromiseState>&& source, bool wrapped) noexcept {
    source_ = std::move(source);
    if (!wrapped) [[likely]]
      return attach_to_source();
    attaches_first_ = true;
    extra_hops_ = 2;
    current_context->add_microtask(*this);
  }
  /// The outcome of what it waited for.
  template <class T>
  [[gnu::always_inline]] T take_result() {
    const Handle<PromiseState> source = std::move(source_);
    return static_cast<StateOf<T>&>(*source).result();
  }

 protected:
  explicit Frame(Owner& owner) noexcept : Continuation(Site()) { join(owner); }
  ~Frame() {
    if (owner() != nullptr) leave();
  }

  /// Returns false if it has queued itself again, or is held back.
  [[gnu::always_inline]] bool is_due() noexcept {
    if (extra_hops_ == 0) [[likely]]
      return owner()->admit(*this);
    --extra_hops_;
    std::exchange(attaches_first_, false) ? attach_to_source()
                                          : current_context->add_microtask(*this);
    return false;
  }
  [[gnu::always_inline]] void resume() {
    const EnteredOwner entered(*owner(), this);
    suspended_ = false;
    coroutine_.resume();
  }

  std::coroutine_handle<> coroutine_;
  std::uint8_t extra_hops_ = 0;

 private:
  bool attaches_first_ = false;
  bool suspended_ = false;
};

/// Stands for one await in a coroutine of a user's own type, which belongs to the user and is never
/// destroyed from here.
class ForeignFrame final : public Frame {
 public:
  ForeignFrame() noexcept : Frame(loop_owner()) {}
  ~ForeignFrame() { try_unlink(); }

 private:
  void run() override;
  void drop() noexcept override;
};

/// What all awaiters share.
class Suspension {
 public:
  Suspension() = default;
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): called on an object
  [[nodiscard]] bool await_ready() const noexcept { return false; }

 protected:
  [[gnu::always_inline]] ~Suspension() {
    if (is_foreign_) [[unlikely]]
      delete static_cast<ForeignFrame*>(frame_);
  }

  template <class P>
  [[gnu::always_inline]] Frame& suspend(std::coroutine_handle<P> coroutine, Site origin) {
    static_assert(may_await<P>,
                  "GCC 12 can corrupt memory in a co_await expression. Use GCC 13 or Clang 19; or "
                  "define TICKLOOP_ALLOW_GCC12 (also a CMake option), and name the promise first "
                  "wherever the expression has a ?: or makes a lambda or an aggregate");
    if constexpr (std::is_base_of_v<Frame, P>) {
      frame_ = &coroutine.promise();
    } else {
      frame_ = new ForeignFrame;
      is_foreign_ = true;
    }
    frame_->suspend(coroutine, origin);
    return *frame_;
  }

  Frame* frame_ = nullptr;

 private:
  bool is_foreign_ = false;
};

template <class T>
class Awaiter final : public Suspension {
 public:
  explicit Awaiter(Handle<StateOf<T>> source) noexcept : source_(std::move(source)) {}
  [[gnu::always_inline]] ~Awaiter() = default;

  template <class P>
  [[gnu::always_inline]] void await_suspend(std::coroutine_handle<P> coroutine,
                                            Site origin = Site::current()) {
    const bool wrapped = this_context().slow_await;
    suspend(coroutine, origin).wait_for(std::move(source_), wrapped);
  }
  [[gnu::always_inline]] T await_resume() { return frame_->template take_result<T>(); }

 private:
  Handle<PromiseState> source_;
};

template <class T>
class ReadyAwaiter final : public Suspension {
 public:
  explicit ReadyAwaiter(T value) : value_(std::move(value)) {}

  template <class P>
  void await_suspend(std::coroutine_handle<P> coroutine, Site origin = Site::current()) {
    this_context().add_microtask(suspend(coroutine, origin));
  }
  T await_resume() { return std::move(value_); }

 private:
  T value_;
};

template <class T>
class FrameOf : public Frame {
 public:
  FrameOf() : Frame(current_owner()) { state_->set_maker(this); }

  Promise<T> get_return_object() noexcept { return Access::make<Promise<T>>(state_.get()); }
  std::suspend_never initial_suspend() noexcept { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { state_->reject(std::current_exception()); }
  [[nodiscard]] PromiseState* promise() const noexcept final { return state_.get(); }

 protected:
  Producer<StateOf<T>> state_{new StateOf<T>};
};

template <class T>
class Coroutine : public FrameOf<T> {
 public:
  template <class V = T>
    requires IsPromise<V> || std::is_convertible_v<V, T>
  void return_value(V&& value, Site site = Site::current()) noexcept {
    resolve_with(*this->state_, std::forward<V>(value), site);
  }
};

template <>
class Coroutine<void> : public FrameOf<void> {
 public:
  void return_void() noexcept { state_->fulfil(); }
};

}  // namespace tickloop::detail
