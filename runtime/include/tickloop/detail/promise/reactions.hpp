// The microtask hops of ECMAScript's promises: reactions, adoption and `finally`. Loop thread only.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "tickloop/detail/promise/invoke.hpp"
#include "tickloop/detail/promise/state.hpp"

namespace tickloop::detail {

template <class R>
struct Unwrap {
  using type = R;
};
template <IsPromise R>
struct Unwrap<R> {
  using type = typename R::value_type;
};

/// The value type of the promise that is resolved with an `R`.
template <class R>
using Unwrapped = typename Unwrap<std::remove_cvref_t<R>>::type;

/// Settles `target` as `source` has settled. A `Promise<void>` may follow any promise.
template <class T, class U>
void pass_on(StateOf<T>& source, StateOf<U>& target) noexcept {
  if (source.rejected()) {
    target.reject(source.reason());
  } else if constexpr (std::is_void_v<U>) {
    target.fulfil();
  } else {
    try {
      source.pass_value_to(target, std::identity());
    } catch (...) {
      target.reject(std::current_exception());
    }
  }
}

/// Resolving one promise with another: a microtask attaches a reaction, which settles the first.
template <class T, class U>
class Adoption final : public Microtask, public OnLoopHeap {
 public:
  Adoption(StateOf<T>& source, StateOf<U>& target, Site origin)
      : Microtask(origin), source_(&source), target_(&target) {
    source.note_passed_on();
  }

  void run() override {
    if (!std::exchange(attached_, true)) {
      source_->attach(owned_again(*this));
      return;
    }
    pass_on(*source_, *target_);
    delete this;
  }
  void drop() noexcept override { delete this; }
  [[nodiscard]] const PromiseState* passes_value_to() const noexcept override {
    return target_.get();
  }

 private:
  Handle<StateOf<T>> source_;
  Producer<StateOf<U>> target_;
  bool attached_ = false;
};

/// ECMAScript's `resolve`: adopts a promise, and fulfils with anything else.
template <class U, class V>
void resolve_with(StateOf<U>& target, V&& value, Site site) noexcept {
  if constexpr (IsPromise<V>) {
    try {
      auto& source = Access::state(value);
      if (static_cast<PromiseState*>(&source) == &target)
        misuse("a promise was resolved with itself");
      this_context().add_microtask(owned(*new Adoption<Unwrapped<V>, U>(source, target, site)));
    } catch (...) {
      target.reject(std::current_exception());
    }
  } else if constexpr (std::is_void_v<U>) {
    target.fulfil();
  } else {
    target.fulfil(std::forward<V>(value));
  }
}

/// Resolves `target` with what `handler` returns.
template <class U, class F, class... Args>
void resolve_with_call(StateOf<U>& target, Site site, F& handler, Args&&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<F&, Args...>>) {
    call_once(site, handler, std::forward<Args>(args)...);
    target.fulfil();
  } else {
    resolve_with(target, call_once(site, handler, std::forward<Args>(args)...), site);
  }
}

/// A derived promise and the reaction that settles it, in one allocation. `Step` is called with
/// the settled source, the derived promise and the site.
template <class T, class U, class Step>
class Reaction final : public StateOf<U>, public Microtask {
 public:
  Reaction(Handle<StateOf<T>> source, Site origin, Step&& step)
      : Microtask(origin), source_(std::move(source)), step_(std::move(step)) {
    this->add_producer();
    if constexpr (keeps_value) {
      source_->note_passed_on();
      this->watch_handles(true);
    }
  }
  // NOLINTNEXTLINE(modernize-use-equals-default): the union would make that deleted
  ~Reaction() noexcept override {}

  void run() override {
    try {
      step_(*source_, static_cast<StateOf<U>&>(*this), site);
    } catch (...) {
      this->reject(std::current_exception());
    }
    drop();
  }

  void drop() noexcept override {
    std::destroy_at(std::addressof(step_));
    source_.reset();
    this->drop_producer();
  }

  [[nodiscard]] const PromiseState* settles() const noexcept override { return this; }
  // A handler of errors that was attached for its own sake still waits for one.
  [[nodiscard]] const PromiseState* passes_value_to() const noexcept override {
    return keeps_value && this->handled() ? this : nullptr;
  }
  void on_consumer_gone() noexcept override {
    if (keeps_value && source_.get() != nullptr && source_->pending() && !source_->has_consumer())
      source_->on_consumer_gone();
  }

 private:
  static constexpr bool keeps_value = requires { requires Step::keeps_value; };

  void destroy() noexcept override { this->destroy_as(this); }

  Handle<StateOf<T>> source_;
  union {
    /// Until `drop`, which always comes before the destructor.
    Step step_;
  };
};

/// Attaches `step` to `source`, and gives the derived promise as a `P`.
template <class P, class T, class Step>
P react(StateOf<T>& source, Site site, Step step) {
  auto* reaction = new Reaction<T, typename P::value_type, Step>(Handle<StateOf<T>>(&source), site,
                                                                 std::move(step));
  P derived = Access::make<P>(reaction);
  source.attach(owned(*reaction));
  return derived;
}

/// The handler that `then` or `catch_error` was not given.
struct PassOn {};

template <class T, class F>
auto value_handler(F&& handler) {
  if constexpr (std::is_void_v<T>) {
    return std::decay_t<F>(std::forward<F>(handler));
  } else {
    return with_optional_arguments<T>(std::forward<F>(handler));
  }
}

/// The value type that `handler` resolves with when it is given a `T`.
template <class T, class F>
using HandlerValue = Unwrapped<typename std::conditional_t<
    std::is_void_v<T>, std::invoke_result<std::decay_t<F>&>,
    std::invoke_result<decltype(value_handler<T>(std::declval<F>()))&, Stored<T>>>::type>;

template <class OnValue, class OnError>
struct Then {
  static constexpr bool keeps_value = std::is_same_v<OnValue, PassOn>;

  OnValue on_value;
  OnError on_error;

  template <class T, class U>
  void operator()(StateOf<T>& source, StateOf<U>& target, Site site) {
    if (source.rejected()) {
      if constexpr (std::is_same_v<OnError, PassOn>) {
        target.reject(source.reason());
      } else {
        resolve_with_call(target, site, on_error, std::exception_ptr(source.reason()));
      }
    } else if constexpr (std::is_same_v<OnValue, PassOn>) {
      pass_on(source, target);
    } else if constexpr (std::is_void_v<T>) {
      resolve_with_call(target, site, on_value);
    } else {
      resolve_with_call(target, site, on_value, source.take());
    }
  }
};

template <class OnValue, class OnError>
Then(OnValue, OnError) -> Then<OnValue, OnError>;

/// `finally(f)` is `then(v => Promise.resolve(f()).then(() => v))`, and likewise for a reason.
/// `P` is the type of the promise that `finally` was called on.
template <class P, class F>
struct Finally {
  static constexpr bool keeps_value = true;

  F handler;

  template <class T>
  void operator()(StateOf<T>& source, StateOf<T>& target, Site site) {
    auto restore = [outcome = Handle<StateOf<T>>(&source)](PromiseState& cleanup,
                                                           StateOf<T>& result, Site /*site*/) {
      if (cleanup.rejected()) {
        result.reject(cleanup.reason());
      } else {
        pass_on(*outcome, result);
      }
    };
    if constexpr (IsPromise<std::invoke_result_t<F&>>) {
      const auto cleanup = call_once(site, handler);
      resolve_with(target, react<P>(Access::state(cleanup), site, std::move(restore)), site);
    } else {
      static_cast<void>(handler());
      const Handle<StateOf<void>> cleanup(new StateOf<void>);
      cleanup->fulfil();
      resolve_with(target, react<P>(*cleanup, site, std::move(restore)), site);
    }
  }
};

template <class E>
std::exception_ptr to_reason(E&& error) {
  if constexpr (std::is_same_v<std::remove_cvref_t<E>, std::exception_ptr>) {
    if (!error) misuse("a promise was rejected with a null exception_ptr");
    return std::forward<E>(error);
  } else {
    return std::make_exception_ptr(std::forward<E>(error));
  }
}

}  // namespace tickloop::detail
