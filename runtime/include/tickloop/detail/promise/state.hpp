// What a promise is, behind its handles. Loop thread only.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "tickloop/detail/promise/context.hpp"
#include "tickloop/detail/promise/loan.hpp"

namespace tickloop {

/// Whether a promise may copy its value for a second consumer. `std::is_copy_constructible` says
/// yes to `std::vector<std::unique_ptr<T>>`, so this looks inside. Specialise it as false for a
/// struct of yours that holds such a container.
template <class T>
inline constexpr bool copyable_value = std::is_copy_constructible_v<T>;

template <class T>
  requires requires(T& container) { container.get_allocator(); } &&
               (!std::is_same_v<std::remove_cv_t<typename T::value_type>, T>)
inline constexpr bool copyable_value<T> = copyable_value<std::remove_cv_t<typename T::value_type>>;
template <class T>
inline constexpr bool copyable_value<std::optional<T>> = copyable_value<T>;
template <class T, std::size_t N>
inline constexpr bool copyable_value<std::array<T, N>> = copyable_value<T>;
template <class A, class B>
inline constexpr bool copyable_value<std::pair<A, B>> =
    copyable_value<std::remove_cv_t<A>> && copyable_value<B>;
template <class... T>
inline constexpr bool copyable_value<std::tuple<T...>> = (copyable_value<T> && ...);
template <class... T>
inline constexpr bool copyable_value<std::variant<T...>> = (copyable_value<T> && ...);

namespace detail {

/// Two counts keep a state alive: handles, which may read it, and producers, which may settle it.
/// A pending state that loses its last producer is abandoned, and its reactions are dropped.
///
/// Its link is in `PromiseContext::awaited` while it is pending, and in a list of rejections after.
class PromiseState : public Link, public OnLoopHeap {
 public:
  enum class Status : std::uint8_t { pending, fulfilled, rejected, abandoned };

  /// How far the report of an unhandled rejection has got.
  enum class Report : std::uint8_t { none, certain, made };

  virtual ~PromiseState() { TICKLOOP_ASSERT(handles_ == 0 && producers_ == 0); }

  [[nodiscard]] bool pending() const noexcept { return status_ == Status::pending; }
  [[nodiscard]] bool fulfilled() const noexcept { return status_ == Status::fulfilled; }
  [[nodiscard]] bool rejected() const noexcept { return status_ == Status::rejected; }
  [[nodiscard]] bool abandoned() const noexcept { return status_ == Status::abandoned; }
  [[nodiscard]] bool settled() const noexcept { return fulfilled() || rejected(); }
  [[nodiscard]] const std::exception_ptr& reason() const noexcept { return reason_; }
  [[nodiscard]] const List<Microtask>& reactions() const noexcept { return reactions_; }

  [[nodiscard]] bool is_on_its_thread() const noexcept { return thread_ == &current_context; }
  void check_thread() const {
    if (!is_on_its_thread()) [[unlikely]] {
      wrong_thread("a promise was used on a thread other than its loop's; go through a Sender");
    }
  }

  /// Runs `reaction` in a microtask once this has settled, and counts as handling a rejection.
  /// If this is abandoned, drops `reaction` at once.
  [[gnu::always_inline]] void attach(Microtask& reaction) noexcept {
    handled_ = true;
    if (rejected()) [[unlikely]]
      handle_rejection();
    observe(reaction);
  }

  /// As `attach`, without a reaction.
  void mark_handled() noexcept;

  /// As `attach`, but a rejection stays unhandled.
  [[gnu::always_inline]] void observe(Microtask& reaction) noexcept {
    if (pending()) {
      if (!linked()) current_context->awaited.push_back(*this);
      reactions_.push_back(reaction);
    } else if (status_ != Status::abandoned) [[likely]] {
      current_context->add_microtask(reaction);
    } else {
      reaction.drop();
    }
  }

  /// Takes back a reaction that may have been attached, whether or not it is queued by now.
  void withdraw(Microtask& reaction) noexcept {
    if (reaction.linked()) reaction.unlink();
    if (pending() && linked() && reactions_.empty()) unlink();
  }

  /// Does nothing unless this is pending.
  void reject(std::exception_ptr reason) noexcept;
  /// Gives up a pending promise for good.
  void abandon() noexcept;

  /// Takes out the reactions that are a user's coroutines and handlers.
  void move_waiters_to(List<Microtask>& waiters) noexcept;

  /// Whether anybody could still get the value of this pending promise.
  [[nodiscard]] bool has_consumer() const noexcept {
    return passed_on_ ? has_consumer_within(32) : handles_ != 0;
  }
  /// A reaction that only passes the value on, and so is no consumer by itself, is being attached.
  void note_passed_on() noexcept { passed_on_ = true; }

  /// True for the first caller: of all `resolve` and `reject` calls, the first wins.
  bool claim() noexcept { return !std::exchange(claimed_, true) && pending(); }
  [[nodiscard]] bool handled() const noexcept { return handled_; }
  /// Whether it lost a `race` or an `any`, or came too late for an `all`.
  [[nodiscard]] bool passed_over() const noexcept { return passed_over_; }
  void note_passed_over() noexcept { passed_over_ = true; }
  void set_report(Report report) noexcept { report_ = report; }

  /// Nobody can get the value any more. A wait in a queue, which is the first reaction, then leaves
  /// it. A promise that only passes on another's value tells that one.
  virtual void on_consumer_gone() noexcept;
  /// While this is set, `on_consumer_gone` is called when the last handle goes.
  void watch_handles(bool watches) noexcept { watches_handles_ = watches; }

  void add_handle() noexcept { ++handles_; }
  void drop_handle() noexcept {
    TICKLOOP_ASSERT(handles_ != 0);
    if (--handles_ != 0) return;
    if (producers_ == 0) {
      destroy();
    } else if (watches_handles_) [[unlikely]] {
      if (is_on_its_thread()) on_consumer_gone();
    }
  }
  void add_producer() noexcept { ++producers_; }
  void drop_producer() noexcept {
    TICKLOOP_ASSERT(producers_ != 0);
    if (--producers_ != 0) return;
    if (pending()) [[unlikely]] {
      abandon();
    } else if (handles_ == 0) {
      destroy();
    }
  }

 protected:
  [[noreturn]] void throw_reason() const;

  /// Nothing refers to this any more.
  virtual void destroy() noexcept = 0;
  /// For a state whose value, when destroyed, may destroy another promise.
  void destroy_without_recursion() noexcept;

  [[nodiscard]] bool has_handles() const noexcept { return handles_ != 0; }
  [[nodiscard]] bool has_one_handle() const noexcept { return handles_ == 1; }

  [[gnu::always_inline]] void settle(Status status) noexcept {
    TICKLOOP_ASSERT(pending() && (linked() || reactions_.empty()));
    status_ = status;
    if (!linked()) return;
    unlink();
    current_context->add_microtasks(reactions_);
  }

 private:
  void handle_rejection() noexcept;
  [[nodiscard]] bool has_consumer_within(int hops) const noexcept;

  List<Microtask> reactions_;
  std::exception_ptr reason_;
  const void* thread_ = &current_context;
  std::uint32_t handles_ = 0;
  std::uint32_t producers_ = 0;
  Status status_ = Status::pending;
  bool handled_ = false;
  bool claimed_ = false;
  bool watches_handles_ = false;
  bool passed_on_ = false;
  bool passed_over_ = false;
  Report report_ = Report::none;
};

/// Stands for the value of a `Promise<void>`.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
class StateOf : public PromiseState {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): the union would make that deleted
  StateOf() noexcept {}
  ~StateOf() noexcept override {
    if constexpr (Lendable<Stored<T>>) {
      if (loan_ != nullptr) loan_->drop_holder(lent_part(value_));
    }
    if (has_value_) std::destroy_at(std::addressof(value_));
  }

  /// Does nothing unless this is pending. A value that cannot be built rejects.
  template <class... Args>
  void fulfil(Args&&... args) noexcept {
    if (!pending()) [[unlikely]]
      return;
    try {
      std::construct_at(std::addressof(value_), std::forward<Args>(args)...);
      has_value_ = true;
      settle(Status::fulfilled);
    } catch (...) {
      reject(std::current_exception());
    }
  }

  /// The value of a fulfilled promise, for a caller that holds a handle and is done with it.
  Stored<T> take() {
    TICKLOOP_ASSERT(fulfilled() && has_handles());
    if constexpr (Lendable<Stored<T>>) {
      if (loan_ != nullptr) std::exchange(loan_, nullptr)->drop_holder(nullptr);
    }
    if constexpr (copyable_value<Stored<T>>) {
      if (std::is_trivially_copyable_v<Stored<T>> || !has_one_handle()) return value_;
      return std::move(value_);
    } else {
      if (!has_value_) misuse("the move-only value of this promise was already taken");
      Stored<T> value = std::move(value_);
      has_value_ = false;
      std::destroy_at(std::addressof(value_));
      return value;
    }
  }

  /// Fulfils `target` with `convert(take())`. That does not count as seeing a value on loan.
  template <class U, class F>
  void pass_value_to(StateOf<U>& target, const F& convert) {
    if constexpr (LendsTo<Stored<T>, Stored<U>>) {
      if (loan_ != nullptr) return pass_loan_to(target, convert);
    }
    target.fulfil(convert(take()));
  }

  /// For one that has just been fulfilled with the value of `loan`.
  void hold(Loan& loan) noexcept {
    loan.add_holder();
    loan_ = &loan;
  }

  /// `take`, or throws the reason.
  [[gnu::always_inline]] T result() {
    if (rejected()) [[unlikely]]
      throw_reason();
    if constexpr (!std::is_void_v<T>) return take();
  }

 protected:
  /// A derived class that is final passes itself, to save a virtual call.
  template <class Self>
  static void destroy_as(Self* self) noexcept {
    if constexpr (std::is_trivially_destructible_v<Stored<T>>) {
      delete self;
    } else {
      self->destroy_without_recursion();
    }
  }

 private:
  template <class U>
  friend class StateOf;

  void destroy() noexcept override { destroy_as(this); }

  template <class U, class F>
  void pass_loan_to(StateOf<U>& target, const F& convert) {
    if (!target.pending()) return;
    const bool keeps_a_copy = copyable_value<T> && !has_one_handle();
    Loan& loan = *std::exchange(loan_, nullptr);
    try {
      target.fulfil(convert(take()));
    } catch (...) {
      target.reject(std::current_exception());
    }
    if (!target.fulfilled()) return loan.drop_holder(nullptr);
    if (keeps_a_copy) hold(loan);
    target.loan_ = &loan;
  }

  /// Unlike the flag of a `std::optional`, this fits in the base's padding.
  bool has_value_ = false;
  [[no_unique_address]] std::conditional_t<Lendable<Stored<T>>, Loan*, NoLoan> loan_{};
  union {
    Stored<T> value_;
  };
};

/// A counted reference to a state, as a handle or as a producer.
template <class S, bool Produces>
class StateRef {
 public:
  StateRef() = default;
  explicit StateRef(S* state) noexcept : state_(state) {
    if (state == nullptr) return;
    if constexpr (Produces) {
      state->add_producer();
    } else {
      state->add_handle();
    }
  }
  StateRef(const StateRef& other) noexcept : StateRef(other.state_) {}
  StateRef(StateRef&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  StateRef& operator=(StateRef other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  [[gnu::always_inline]] ~StateRef() { reset(); }

  [[gnu::always_inline]] void reset() noexcept {
    S* state = std::exchange(state_, nullptr);
    if (state == nullptr) return;
    if constexpr (Produces) {
      state->drop_producer();
    } else {
      state->drop_handle();
    }
  }

  [[nodiscard]] S* get() const noexcept { return state_; }
  S* operator->() const noexcept { return state_; }
  S& operator*() const noexcept { return *state_; }

  /// The state, for a call that a user made.
  [[nodiscard]] S& checked() const {
    if (state_ == nullptr) [[unlikely]]
      misuse("this promise or resolver is empty or moved from");
    state_->check_thread();
    return *state_;
  }

 private:
  S* state_ = nullptr;
};

template <class S>
using Handle = StateRef<S, false>;
template <class S>
using Producer = StateRef<S, true>;

/// The base of every `Promise<T>`.
struct PromiseTag {};

template <class P>
concept IsPromise = std::is_base_of_v<PromiseTag, std::remove_cvref_t<P>>;

/// The library's way into a `Promise` or a `Resolver`.
struct Access {
  template <class P>
  static auto& state(const P& promise) {
    return promise.state_.checked();
  }

  template <class P, class S>
  static P make(S* state) noexcept {
    return P(Access{}, state);
  }
};

}  // namespace detail
}  // namespace tickloop
