// The microtask hops of ECMAScript's promises: reactions, adoption and `finally`. Loop thread only.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <system_error>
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

/// The value type of a callable that may take a stop token, and may be a coroutine.
template <class F>
using ValueWithToken =
    Unwrapped<typename std::conditional_t<std::is_invocable_v<std::decay_t<F>&, std::stop_token>,
                                          std::invoke_result<std::decay_t<F>&, std::stop_token>,
                                          std::invoke_result<std::decay_t<F>&>>::type>;

/// Settles `target` with the outcome of `source`. A void `target` accepts a source of any type.
template <class T, class U>
void pass_on(StateOf<T>& source, StateOf<U>& target) noexcept {
  if (source.rejected()) {
    target.reject(source.reason());
  } else if constexpr (std::is_void_v<U>) {
    target.fulfil();
  } else {
    try {
      target.fulfil(source.take());
    } catch (...) {
      target.reject(std::current_exception());
    }
  }
}

/// `pass_on` for code that does not know the type.
using PassOutcome = void (*)(PromiseState& source, PromiseState& target) noexcept;

template <class T>
void pass_outcome(PromiseState& source, PromiseState& target) noexcept {
  pass_on(static_cast<StateOf<T>&>(source), static_cast<StateOf<T>&>(target));
}

/// Resolves `target` with the promise `source`: a microtask attaches a reaction to `source`, and
/// that reaction settles `target`.
template <class T, class U>
class Adoption final : public Continuation, public OnLoopHeap {
 public:
  Adoption(StateOf<T>& source, StateOf<U>& target, Site origin) noexcept
      : Continuation(origin), target_(&target) {
    source_ = Handle<PromiseState>(&source);
    target.set_maker(this);
    join(current_owner());
  }

  void run() override {
    if (!std::exchange(attached_, true)) return attach_to_source();
    pass_on(source_as<T>(), *target_);
    drop();
  }
  void drop() noexcept override {
    leave();
    target_->set_maker(nullptr);
    delete this;
  }
  [[nodiscard]] PromiseState* promise() const noexcept override { return target_.get(); }
  [[nodiscard]] PromiseState* find_job(int hops) const noexcept override {
    return job_of_source(hops);
  }

 private:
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
      this_context().add_microtask(*new Adoption<Unwrapped<V>, U>(source, target, site));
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

/// Returns the current exception, and records that it came from the handler at `site`.
std::exception_ptr thrown_in_handler(Site site) noexcept;

/// A derived promise and the reaction that settles it, in one allocation. `Step` is called with
/// the settled source, the derived promise and the site.
template <class T, class U, class Step>
class Reaction final : public StateOf<U>, public Continuation {
 public:
  Reaction(Site origin, Step&& step) : Continuation(origin), step_(std::move(step)) {}
  // NOLINTNEXTLINE(modernize-use-equals-default): the union would make that deleted
  ~Reaction() noexcept override {}

  void wait_for(StateOf<T>& source) noexcept {
    source_ = Handle<PromiseState>(&source);
    this->add_producer();
    this->set_maker(this);
    join(current_owner());
    attach_to_source();
  }

  void run() override {
    if (!owner()->admit(*this)) [[unlikely]]
      return;
    const EnteredOwner entered(*owner(), this);
    try {
      step_(source_as<T>(), static_cast<StateOf<U>&>(*this), site);
    } catch (...) {
      this->reject(thrown_in_handler(site));
    }
    drop();
  }
  void drop() noexcept override {
    leave();
    std::destroy_at(std::addressof(step_));
    source_.reset();
    this->drop_producer();
  }
  [[nodiscard]] PromiseState* promise() const noexcept override {
    return const_cast<Reaction*>(this);
  }
  [[nodiscard]] std::string describe() const override { return "a handler"; }
  [[nodiscard]] PromiseState* find_job(int hops) const noexcept override {
    return job_of_source(hops);
  }

 private:
  void destroy() noexcept override { this->destroy_as(this); }

  union {
    /// Destroyed by `drop`, which is always called before the destructor.
    Step step_;
  };
};

/// A step that runs with the `Local` values of the code that made it. The step's type is erased, so
/// that each handler does not instantiate a second kind of reaction.
template <class T, class U>
class StepWithLocals {
 public:
  template <class Step>
  [[gnu::noinline, gnu::cold]] static StepWithLocals of(Step&& step) {
    struct Own final : Any {
      explicit Own(Step&& given) : kept(std::move(given)) {}
      void call(StateOf<T>& source, StateOf<U>& target, Site site) override {
        kept(source, target, site);
      }
      Step kept;
    };
    return StepWithLocals(std::make_unique<Own>(std::forward<Step>(step)));
  }

  void operator()(StateOf<T>& source, StateOf<U>& target, Site site) {
    const EnteredLocals entered(step_->locals);
    step_->call(source, target, site);
  }

 private:
  struct Any : OnLoopHeap {
    virtual ~Any() = default;
    virtual void call(StateOf<T>& source, StateOf<U>& target, Site site) = 0;
    Locals locals;
  };

  explicit StepWithLocals(std::unique_ptr<Any> step) noexcept : step_(std::move(step)) {}

  std::unique_ptr<Any> step_;
};

/// Attaches `step` to `source`, and returns the derived promise as a `P`.
template <class P, class T, class Step>
P react(StateOf<T>& source, Site site, Step step) {
  using WithLocals = StepWithLocals<T, typename P::value_type>;
  if constexpr (!std::is_same_v<Step, WithLocals>) {
    if (current_locals != nullptr) [[unlikely]]
      return react<P>(source, site, WithLocals::of(std::move(step)));
  }
  auto* reaction = new Reaction<T, typename P::value_type, Step>(site, std::move(step));
  P derived = Access::make<P>(reaction);
  reaction->wait_for(source);
  return derived;
}

/// A placeholder for the handler that `then` or `catch_error` was not given.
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

/// The value type of a promise that gets either a `U` or the result of the error handler `G`.
template <class U, class G>
struct Recovered {
  using Result = HandlerValue<std::exception_ptr, G>;
  static constexpr bool fits =
      std::disjunction_v<std::is_void<U>, std::is_void<Result>, std::is_same<U, Result>,
                         std::is_constructible<U, Result>>;
  using Value = std::conditional_t<fits && !std::is_void_v<Result>, U, void>;
};

/// The second argument of `then` may also be a site, which is not a handler.
template <class U, class G>
  requires(!std::is_convertible_v<G, Site>)
using RecoveredValue = typename Recovered<U, G>::Value;

template <class OnValue, class OnError>
struct Then {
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

/// Implements `Settled::error`.
std::error_code code_of(const std::exception_ptr& reason) noexcept;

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
