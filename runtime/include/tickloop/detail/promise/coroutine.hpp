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

struct Frame {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
  static void* operator new(std::size_t size) { return this_context().heap.allocate(size); }
  static void operator delete(void* memory, std::size_t size) noexcept {
    Heap::deallocate(memory, size);
  }

  std::uint64_t birth = ++current_context->births;
};

/// A suspended coroutine, as the entry of a queue. It lives in the frame, so an await allocates
/// nothing. A coroutine of a user's own type belongs to the user: it has no `Owner`, and is never
/// destroyed from here.
class Resumption : public Microtask {
 public:
  Resumption() noexcept : Microtask(Site()) {}

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): called on an object
  [[nodiscard]] bool await_ready() const noexcept { return false; }
  void run() override { coroutine_.resume(); }
  void drop() noexcept override {
    if (!foreign_) coroutine_.destroy();
  }
  [[nodiscard]] const char* describe() const noexcept override { return "co_await"; }

 protected:
  ~Resumption() = default;

  /// Gives the microtask to queue or attach.
  template <class P>
  [[gnu::always_inline]] Microtask& suspend(PromiseContext& context,
                                            std::coroutine_handle<P> coroutine, Site origin) {
    static_assert(may_await<P>,
                  "GCC 12 can corrupt memory in a co_await expression. Use GCC 13 or Clang 19; or "
                  "define TICKLOOP_ALLOW_GCC12 (also a CMake option), and name the promise first "
                  "wherever the expression has a ?: or makes a lambda or an aggregate");
    coroutine_ = coroutine;
    site = origin;
    if constexpr (std::is_base_of_v<Frame, P>) {
      return owned(context, *this, coroutine.promise().birth, coroutine.promise().state());
    } else {
      foreign_ = true;
      return *this;
    }
  }

  [[nodiscard]] bool foreign() const noexcept { return foreign_; }

 private:
  std::coroutine_handle<> coroutine_;
  bool foreign_ = false;
};

/// Why a coroutine that cannot be destroyed is resumed, when its promise will never settle.
std::exception_ptr broken_promise() noexcept;

template <class T>
class Awaiter final : public Resumption {
 public:
  explicit Awaiter(Handle<StateOf<T>> source) noexcept : source_(std::move(source)) {}
  [[gnu::always_inline]] ~Awaiter() {
    if (linked()) [[unlikely]]
      source_->withdraw(*this);
  }

  template <class P>
  [[gnu::always_inline]] void await_suspend(std::coroutine_handle<P> coroutine,
                                            Site origin = Site::current()) {
    PromiseContext& context = this_context();
    Microtask& resumption = suspend(context, coroutine, origin);
    if (context.slow_await) [[unlikely]] {
      step_ = Step::adopt;
      context.add_microtask(resumption);
    } else {
      source_->attach(resumption);
    }
  }

  T await_resume() { return source_->result(); }

  void run() override {
    if (step_ == Step::resume) [[likely]] {
      Resumption::run();
    } else {
      hop();
    }
  }

  void drop() noexcept override {
    if (!foreign() || !source_->abandoned()) return Resumption::drop();
    try {
      source_ = Handle<StateOf<T>>(new StateOf<T>);
      source_->attach(*this);
      source_->reject(broken_promise());
    } catch (const std::bad_alloc&) {
      return;  // It stays suspended.
    }
  }

 private:
  /// The first two are the hops of the wrapper promise that Node 10 makes.
  enum class Step : std::uint8_t { adopt, settle_wrapper, resume };

  [[gnu::noinline]] void hop() noexcept {
    Microtask& again = foreign() ? *this : owned_again(*this);
    if (step_ == Step::adopt) {
      step_ = Step::settle_wrapper;
      source_->attach(again);
    } else {
      step_ = Step::resume;
      current_context->add_microtask(again);
    }
  }

  Handle<StateOf<T>> source_;
  Step step_ = Step::resume;
};

template <class T>
class ReadyAwaiter final : public Resumption {
 public:
  explicit ReadyAwaiter(T value) : value_(std::move(value)) {}
  ~ReadyAwaiter() {
    if (linked()) unlink();
  }

  template <class P>
  void await_suspend(std::coroutine_handle<P> coroutine, Site origin = Site::current()) {
    PromiseContext& context = this_context();
    context.add_microtask(suspend(context, coroutine, origin));
  }

  T await_resume() { return std::move(value_); }

 private:
  T value_;
};

template <class T>
class FrameOf : public Frame {
 public:
  Promise<T> get_return_object() noexcept { return Access::make<Promise<T>>(state_.get()); }
  std::suspend_never initial_suspend() noexcept { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { state_->reject(std::current_exception()); }
  [[nodiscard]] const PromiseState* state() const noexcept { return state_.get(); }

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
