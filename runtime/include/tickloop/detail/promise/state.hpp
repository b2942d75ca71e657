// The shared state behind a promise's handles. Loop thread only.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "tickloop/copyable_value.hpp"
#include "tickloop/detail/base/access.hpp"
#include "tickloop/detail/promise/owner.hpp"

namespace tickloop::detail {

/// Two counts keep a state alive: handles, which may read it, and producers, which may settle it.
/// A pending state that loses its last producer is abandoned, and its reactions are dropped.
///
/// The `Link` base is for the context's lists of rejections.
class PromiseState : public Link, public OnLoopHeap {
 public:
  enum class Status : std::uint8_t { pending, fulfilled, rejected, abandoned };

  /// How far the report of an unhandled rejection has got.
  enum class Report : std::uint8_t { none, certain, made };
  /// Whether a take, or a choice among takes, may consume a value now. See combination.hpp for
  /// these terms.
  enum class Demand : std::uint8_t {
    plain,      ///< The promise is neither a take nor a choice among takes.
    started,    ///< It may consume a value.
    unstarted,  ///< Not yet: it may still be passed to a choice. A microtask will start it.
    resting,    ///< It may not: it lost a choice, and nothing has waited for it since.
  };

  virtual ~PromiseState() { TICKLOOP_ASSERT(handles_ == 0 && producers_ == 0); }

  [[nodiscard]] bool pending() const noexcept { return status_ == Status::pending; }
  [[nodiscard]] bool fulfilled() const noexcept { return status_ == Status::fulfilled; }
  [[nodiscard]] bool rejected() const noexcept { return status_ == Status::rejected; }
  [[nodiscard]] bool abandoned() const noexcept { return status_ == Status::abandoned; }
  [[nodiscard]] bool settled() const noexcept { return fulfilled() || rejected(); }
  [[nodiscard]] const std::exception_ptr& reason() const noexcept { return reason_; }
  /// Returns the reason, by move if possible, on the same terms as `StateOf::take`.
  std::exception_ptr take_reason() noexcept {
    return has_one_handle() && producers_ == 0 ? std::move(reason_) : reason_;
  }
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

  /// Like `attach`, without a reaction.
  void mark_handled() noexcept;

  /// Like `attach`, but a rejection stays unhandled.
  [[gnu::always_inline]] void observe(Microtask& reaction) noexcept {
    if (pending()) {
      reactions_.push_back(reaction);
      if (needs_start()) [[unlikely]]
        start();
    } else if (status_ != Status::abandoned) [[likely]] {
      current_context->add_microtask(reaction);
    } else {
      reaction.drop();
    }
  }

  /// Does nothing unless this is pending.
  void reject(std::exception_ptr reason) noexcept;
  /// Marks a pending promise as one that will never settle.
  void abandon() noexcept;

  /// Makes the promise reject with `broken_promise` instead of being abandoned.
  void reject_if_abandoned() noexcept;

  /// The *maker* is the work that will settle this pending promise. Null if a resolver will.
  [[nodiscard]] Work* maker() const noexcept { return maker_; }
  void set_maker(Work* maker) noexcept { maker_ = maker; }
  /// Whether the maker's owner is cancelled. Other cancelled work keeps waiting for such a promise.
  [[nodiscard]] bool is_winding_down() const noexcept {
    return maker_ != nullptr && maker_->owner() != nullptr && maker_->owner()->cancelled();
  }
  /// A new pending promise with the same type of value.
  [[nodiscard]] virtual PromiseState* make_alike() const = 0;

  [[nodiscard]] Demand demand() const noexcept { return demand_; }
  void set_demand(Demand demand) noexcept { demand_ = demand; }
  [[nodiscard]] bool needs_start() const noexcept { return demand_ > Demand::started; }
  void start() noexcept {
    demand_ = Demand::started;
    maker_->on_wanted();
  }
  /// Starts this take or choice if it is unstarted, together with the choice that it was passed to.
  void start_early() noexcept {
    if (demand_ == Demand::unstarted) [[unlikely]]
      start_with_its_choice();
  }

  /// True for the first caller: of all `resolve` and `reject` calls, the first wins.
  bool claim() noexcept { return !std::exchange(claimed_, true) && pending(); }
  [[nodiscard]] bool handled() const noexcept { return handled_; }
  void set_report(Report report) noexcept { report_ = report; }

  /// Requests a call of the maker's `on_unheld` when the last handle is dropped.
  void watch_handles() noexcept { watches_handles_ = true; }
  [[nodiscard]] bool watches_handles() const noexcept { return watches_handles_; }
  [[nodiscard]] bool has_handles() const noexcept { return handles_ != 0; }
  [[nodiscard]] bool has_one_handle() const noexcept { return handles_ == 1; }

  void add_handle() noexcept { ++handles_; }
  void drop_handle() noexcept {
    TICKLOOP_ASSERT(handles_ != 0);
    if (--handles_ != 0) return;
    if (producers_ == 0) {
      destroy();
    } else if (watches_handles_) [[unlikely]] {
      if (maker_ != nullptr && is_on_its_thread()) maker_->on_unheld();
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
  /// Called when the last handle or producer has been dropped.
  virtual void destroy() noexcept = 0;
  /// For a state whose value, when destroyed, may destroy another promise.
  void destroy_without_recursion() noexcept;

  [[gnu::always_inline]] void settle(Status status) noexcept {
    TICKLOOP_ASSERT(pending());
    status_ = status;
    demand_ = Demand::plain;
    maker_ = nullptr;
    if (!reactions_.empty()) current_context->add_microtasks(reactions_);
  }

 private:
  friend class Combination;

  void handle_rejection() noexcept;
  void start_with_its_choice() noexcept;

  List<Microtask> reactions_;
  std::exception_ptr reason_;
  Work* maker_ = nullptr;
  const void* thread_ = &current_context;
  std::uint32_t handles_ = 0;
  std::uint32_t producers_ = 0;
  Status status_ = Status::pending;
  Demand demand_ = Demand::plain;
  bool handled_ = false;
  bool claimed_ = false;
  bool watches_handles_ = false;
  bool rejects_if_abandoned_ : 1 = false;
  bool was_given_to_a_choice_ : 1 = false;
  Report report_ = Report::none;
};

/// The stored value type: `T`, or a placeholder for a `Promise<void>`.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
class StateOf : public PromiseState {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): the union would make that deleted
  StateOf() noexcept {}
  ~StateOf() noexcept override {
    if (has_value_) std::destroy_at(std::addressof(value_));
  }

  /// Does nothing unless the promise is pending. Rejects it if the value's constructor throws.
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

  /// Returns the value of a fulfilled promise, by move if possible. The caller must hold a handle,
  /// and not read the value through it again.
  Stored<T> take() {
    TICKLOOP_ASSERT(fulfilled() && has_handles());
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

  [[nodiscard]] const Stored<T>& peek() const noexcept { return value_; }
  [[nodiscard]] PromiseState* make_alike() const final { return new StateOf; }

  /// Returns `take()`, or throws the reason. Inlined, since each stack frame between a throw and
  /// its catch costs 0.3 us.
  [[gnu::always_inline]] T result() {
    if (rejected()) [[unlikely]]
      std::rethrow_exception(reason());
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
  void destroy() noexcept override { destroy_as(this); }

  /// Unlike the flag of a `std::optional`, this fits in the base's padding.
  bool has_value_ = false;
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
  template <std::derived_from<S> Derived>
  explicit StateRef(StateRef<Derived, Produces>&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)) {}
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

  /// Returns the state for a public call. Throws if this is empty or used on the wrong thread.
  [[nodiscard, gnu::always_inline]] S& checked() const {
    if (state_ == nullptr) [[unlikely]]
      misuse("this promise or resolver is empty or moved from");
    state_->check_thread();
    return *state_;
  }

 private:
  template <class Other, bool OtherProduces>
  friend class StateRef;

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

}  // namespace tickloop::detail
