// What makes `Promise<T>` a coroutine type. Loop thread only.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tickloop/detail/promise/gcc12.hpp"
#include "tickloop/detail/promise/reactions.hpp"

namespace tickloop::detail {

inline constexpr std::size_t longest_label = 100;

/// A coroutine, as its owner and the queues see it. It lives in the coroutine's frame, so an await
/// allocates nothing.
class Frame : public Continuation {
 public:
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
  [[gnu::always_inline]] static void* operator new(std::size_t size) {
    return this_context().heap.allocate(size);
  }
  static void operator delete(void* memory, std::size_t size) noexcept {
    Heap::deallocate(memory, size);
  }

  void run() override {
    if (is_due()) [[likely]]
      resume();
  }
  void drop() noexcept override;
  [[nodiscard]] const char* listed_as() const noexcept final { return "co_await"; }
  [[nodiscard]] bool is_running() const noexcept final { return !suspended_; }
  [[nodiscard]] const Frame* as_frame() const noexcept final { return this; }

  void suspend(std::coroutine_handle<> coroutine, Site origin) noexcept {
    try_unlink();  // From `PromiseContext::starting`.
    coroutine_ = coroutine;
    site = origin;
    suspended_ = true;
  }
  /// Called after `suspend`.
  [[gnu::always_inline]] void wait_for(Handle<PromiseState>&& source) noexcept {
    source_ = std::move(source);
    current_context->slow_await ? attach_as_node10() : attach_to_source();
  }
  /// Returns the value of the awaited promise, or throws its reason.
  template <class T>
  [[gnu::always_inline]] T take_result() {
    const Handle<PromiseState> source = std::move(source_);
    if (source->rejected()) [[unlikely]]
      note_awaited_error(source->reason());
    return static_cast<StateOf<T>&>(*source).result();
  }

  [[nodiscard]] std::string_view label() const noexcept {
    return label_ != nullptr ? std::string_view(label_->text.data(), label_->size) : "";
  }
  /// Labels the innermost coroutine on the stack, if there is one.
  static void label_running(std::string_view text);

 protected:
  explicit Frame(Owner& owner) noexcept : Continuation(Site()) { join(owner); }
  [[gnu::always_inline]] ~Frame() {
    try_unlink();
    if (owner() != nullptr) leave();
    if (label_ != nullptr) [[unlikely]]
      drop_label();
  }

  /// Returns the current exception, and records that it escaped from this coroutine. `function` is
  /// the coroutine's source location.
  [[nodiscard]] std::exception_ptr escaped_exception(Site function) const noexcept;

  /// Returns whether the coroutine may resume now. If not, it has been queued again or held back.
  [[gnu::always_inline]] bool is_due() noexcept {
    if (node10_step_ == Node10Step::none) [[likely]]
      return owner()->admit(*this);
    take_node10_step();
    return false;
  }
  [[gnu::always_inline]] void resume() {
    const EnteredOwner entered(*owner(), this);
    suspended_ = false;
    locals_.first() == current_locals ? coroutine_.resume() : resume_with_locals();
  }
  void resume_with_locals();

  // Node 10's await takes extra microtasks. See node10_await.cpp.
  enum class Node10Step : std::uint8_t { none, attach, second_last_hop, last_hop };
  [[gnu::cold]] void attach_as_node10() noexcept;
  [[gnu::cold]] void take_node10_step() noexcept;

  std::coroutine_handle<> coroutine_;
  Node10Step node10_step_ = Node10Step::none;

 private:
  struct Label : OnLoopHeap {
    std::array<char, longest_label> text;
    std::uint8_t size = 0;
  };

  void drop_label() noexcept;
  [[gnu::cold]] void note_awaited_error(const std::exception_ptr& reason) noexcept;

  bool suspended_ = false;
  /// A fingerprint of the last exception that a `co_await` threw, to distinguish it from one that
  /// the coroutine throws itself.
  std::uint32_t awaited_error_ = 0;
  union {
    /// The site of that `co_await`. Valid only if `awaited_error_` is not 0.
    Site awaited_at_;
  };
  Locals locals_;
  Label* label_ = nullptr;
};

/// Represents one await in a coroutine of a user-defined type. That coroutine belongs to the user,
/// and the library never destroys it.
class ForeignFrame final : public Frame {
 public:
  ForeignFrame() noexcept : Frame(loop_owner()) {}

 private:
  void run() override;
  void drop() noexcept override;
};

/// The base of all awaiters.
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
    static_cast<void>(this_context());  // Throws on a thread that has no loop.
    suspend(coroutine, origin).wait_for(std::move(source_));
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

/// The return type of `ready`.
template <class T>
using Ready = std::conditional_t<risky<T>, Marked<T>, ReadyAwaiter<std::decay_t<T>>>;

/// A pending promise, for the library to settle.
template <class T>
Promise<T> new_promise() {
  return Access::make<Promise<T>>(new StateOf<T>);
}

template <class T>
class FrameOf : public Frame {
 public:
  [[gnu::always_inline]] FrameOf() : Frame(current_owner()) {
    state_->set_maker(this);
    current_context->starting.push_back(*this);
  }

  Promise<T> get_return_object() noexcept { return Access::make<Promise<T>>(state_.get()); }
  std::suspend_never initial_suspend() noexcept { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  void unhandled_exception(Site function = Site::current()) noexcept {
    state_->reject(escaped_exception(function));
  }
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
