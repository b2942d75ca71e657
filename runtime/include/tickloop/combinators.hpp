// `all`, `all_settled`, `race`, `any` and `select`, over a range of promises or over arguments.
// Loop thread only. Results keep the order of the inputs, and every input counts as handled.
#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <system_error>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tickloop/detail/promise/combination.hpp"
#include "tickloop/promise.hpp"

namespace tickloop {

namespace detail {
std::error_code code_of(const std::exception_ptr& reason) noexcept;
}

/// An outcome: a value or a reason.
template <class T>
struct Settled {
  std::optional<detail::Stored<T>> value;
  std::exception_ptr reason;

  /// Returns true if there is a value.
  [[nodiscard]] bool fulfilled() const noexcept { return reason == nullptr; }
  /// Returns the code of a `std::system_error` or a `std::future_error`, without throwing. The code
  /// is zero only if the promise was fulfilled: any other exception has a code of the category
  /// "tickloop".
  [[nodiscard]] std::error_code error() const noexcept { return detail::code_of(reason); }
};

template <class T>
inline constexpr bool copyable_value<Settled<T>> = copyable_value<detail::Stored<T>>;

/// The reason with which `any` rejects when every input has rejected.
class AggregateError : public std::runtime_error {
 public:
  explicit AggregateError(std::vector<std::exception_ptr> reasons)
      : std::runtime_error("all promises were rejected"), errors(std::move(reasons)) {}

  std::vector<std::exception_ptr> errors;
};

namespace detail {

template <class R>
concept PromiseRange = std::ranges::input_range<R> && IsPromise<std::ranges::range_value_t<R>>;

template <class R>
using RangeValue = Unwrapped<std::ranges::range_value_t<R>>;

/// The states of a range of promises. A view may make its promises on the fly, so each is held.
struct HeldSources {
  template <PromiseRange R>
  explicit HeldSources(R& promises) {
    for (auto&& promise : promises) {
      handles.emplace_back(&Access::state(promise));
      states.push_back(handles.back().get());
    }
  }

  std::vector<Handle<PromiseState>, HeapAllocator<Handle<PromiseState>>> handles;
  Combination::Sources states;
};

/// Combines promises that were given as arguments, and releases those passed as rvalues: inside a
/// `co_await` expression they would otherwise prevent their values from being moved. A variadic
/// call cannot take a site, so its reactions are attributed to the site of whatever was queued
/// before them.
template <class Combine, class... P>
auto over_arguments(const Combine& combine, P&&... promises) {
  const std::array<PromiseState*, sizeof...(P)> sources{&Access::state(promises)...};
  auto result = combine(std::span<PromiseState* const>(sources));
  (static_cast<void>(std::remove_cvref_t<P>(std::forward<P>(promises))), ...);
  return result;
}

struct Value {
  template <class T>
  static Stored<T> of(StateOf<T>& state) {
    return state.take();
  }
};

struct Outcome {
  template <class T>
  static Settled<T> of(StateOf<T>& state) {
    if (state.rejected()) return {std::nullopt, state.reason()};
    return {state.take(), nullptr};
  }
};

template <class Read, class T>
using ReadAs = decltype(Read::of(std::declval<StateOf<T>&>()));

template <class Read, class T, class R>
Promise<R> gather_vector(Decider rule, std::span<PromiseState* const> sources, Site site) {
  return combine<R>(rule, sources, site,
                    []([[maybe_unused]] Inputs inputs, const auto* decider, StateOf<R>& result) {
                      if (decider != nullptr) {
                        result.reject(decider->source->reason());
                      } else if constexpr (std::is_void_v<R>) {
                        result.fulfil();
                      } else {
                        R values;
                        values.reserve(inputs.size());
                        for (const auto& input : inputs) values.push_back(Read::of(input.as<T>()));
                        result.fulfil(std::move(values));
                      }
                    });
}

template <class Read, class... T>
auto gather_tuple(Decider rule, std::span<PromiseState* const> sources) {
  using R = std::tuple<ReadAs<Read, T>...>;
  return combine<R>(rule, sources, Site(),
                    []([[maybe_unused]] Inputs inputs, const auto* decider, StateOf<R>& result) {
                      if (decider != nullptr) {
                        result.reject(decider->source->reason());
                      } else {
                        [&]<std::size_t... I>(std::index_sequence<I...>) {
                          result.fulfil(R{Read::of(inputs[I].template as<T>())...});
                        }(std::index_sequence_for<T...>{});
                      }
                    });
}

template <class T>
Promise<T> first_of(Decider rule, std::span<PromiseState* const> sources, Site site) {
  return combine<T>(rule, sources, site,
                    [rule](Inputs inputs, const auto* decider, StateOf<T>& result) {
                      if (decider != nullptr) {
                        pass_on(decider->template as<T>(), result);
                      } else if (rule == Decider::fulfilment) {
                        std::vector<std::exception_ptr> reasons;
                        for (const auto& input : inputs) reasons.push_back(input.source->reason());
                        result.reject(std::make_exception_ptr(AggregateError(std::move(reasons))));
                      }
                    });
}

template <class T>
using AllOf = std::conditional_t<std::is_void_v<T>, void, std::vector<Stored<T>>>;

template <class P, class... Rest>
concept SamePromises = (std::is_same_v<Unwrapped<P>, Unwrapped<Rest>> && ...);

template <class P, class... Rest>
Promise<Unwrapped<P>> first_argument(Decider rule, P&& first, Rest&&... rest) {
  const auto pick = [rule](auto sources) { return first_of<Unwrapped<P>>(rule, sources, Site()); };
  return over_arguments(pick, std::forward<P>(first), std::forward<Rest>(rest)...);
}

}  // namespace detail

/// Fulfils with the outcome of `promise`, and never rejects.
template <detail::IsPromise P, class T = detail::Unwrapped<P>>
detail::PromiseFrom<Settled<T>, P> settled(P&& promise, Site site = Site::current()) {
  const Promise<T> own = std::forward<P>(promise);
  detail::StateOf<T>& state = detail::Access::state(own);
  const auto step = [](detail::StateOf<T>& source, detail::StateOf<Settled<T>>& result,
                       Site /*site*/) { result.fulfil(detail::Outcome::of(source)); };
  if (state.demand() == detail::PromiseState::Demand::plain &&
      !(state.pending() && state.watches_handles()))
    return detail::react<Promise<Settled<T>>>(state, site, step);
  // A take stays part of any choice that the result is given to, and a wait that ends when it is
  // dropped ends with the result.
  return detail::combine<Settled<T>>(
      detail::Decider::outcome, std::array<detail::PromiseState*, 1>{&state}, site,
      [step](detail::Inputs inputs, const auto* /*decider*/, auto& result) {
        step(inputs[0].as<T>(), result, Site());
      });
}

/// Fulfils with every value, or rejects with the first reason. For void promises the result is a
/// void promise. A rejection waits until the `offload` jobs among the inputs have ended, since they
/// may refer to the caller's variables.
template <detail::PromiseRange R, class T = detail::RangeValue<R>>
[[nodiscard]] detail::PromiseFrom<detail::AllOf<T>, R> all(R&& promises,
                                                           Site site = Site::current()) {
  return detail::gather_vector<detail::Value, T, detail::AllOf<T>>(
      detail::Decider::rejection, detail::HeldSources(promises).states, site);
}

/// Like `all` of a range, but fulfils with a tuple, in which a void promise is a `std::monostate`.
template <detail::IsPromise... P>
[[nodiscard]] detail::PromiseFrom<std::tuple<detail::Stored<detail::Unwrapped<P>>...>, P...> all(
    P&&... promises) {
  const auto gather = [](auto sources) {
    return detail::gather_tuple<detail::Value, detail::Unwrapped<P>...>(detail::Decider::rejection,
                                                                        sources);
  };
  return detail::over_arguments(gather, std::forward<P>(promises)...);
}

/// Fulfils with every outcome once all have settled.
template <detail::PromiseRange R, class T = detail::RangeValue<R>>
[[nodiscard]] detail::PromiseFrom<std::vector<Settled<T>>, R> all_settled(
    R&& promises, Site site = Site::current()) {
  return detail::gather_vector<detail::Outcome, T, std::vector<Settled<T>>>(
      detail::Decider::none, detail::HeldSources(promises).states, site);
}

/// Like `all_settled` of a range, but fulfils with a tuple.
template <detail::IsPromise... P>
[[nodiscard]] detail::PromiseFrom<std::tuple<Settled<detail::Unwrapped<P>>...>, P...> all_settled(
    P&&... promises) {
  const auto gather = [](auto sources) {
    return detail::gather_tuple<detail::Outcome, detail::Unwrapped<P>...>(detail::Decider::none,
                                                                          sources);
  };
  return detail::over_arguments(gather, std::forward<P>(promises)...);
}

// `race`, `select` and `any` are *choices*. When reads, receives, accepts, acquires and `next`s are
// passed to a choice, directly or through `settled` and other choices, only the winner consumes a
// value.

/// Settles like the first input to settle. With no inputs it never settles.
template <detail::PromiseRange R, class T = detail::RangeValue<R>>
[[nodiscard]] detail::PromiseFrom<T, R> race(R&& promises, Site site = Site::current()) {
  return detail::first_of<T>(detail::Decider::either, detail::HeldSources(promises).states, site);
}

/// The same, for arguments of one promise type.
template <detail::IsPromise P, detail::IsPromise... Rest>
[[nodiscard]] detail::PromiseFrom<detail::Unwrapped<P>, P, Rest...> race(P&& first,
                                                                         Rest&&... rest) {
  constexpr bool same = detail::SamePromises<P, Rest...>;
  static_assert(
      same, "race needs promises of one type; use select, or to limit a wait, use with_timeout");
  return detail::first_argument(detail::Decider::either, std::forward<P>(first),
                                std::forward<Rest>(rest)...);
}

/// A `race` of promises of any types. The index of the variant is that of the winner, and a void
/// promise is a `std::monostate`. If several inputs are ready, the first wins.
template <detail::IsPromise... P, class R = std::variant<detail::Stored<detail::Unwrapped<P>>...>>
  requires(sizeof...(P) != 0)
[[nodiscard]] detail::PromiseFrom<R, P...> select(P&&... promises) {
  const auto finish = [](detail::Inputs inputs, const auto* winner, detail::StateOf<R>& result) {
    if (winner->source->rejected()) return result.reject(winner->source->reason());
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      ((winner == &inputs[I] ? result.fulfil(std::in_place_index<I>,
                                             inputs[I].template as<detail::Unwrapped<P>>().take())
                             : void()),
       ...);
    }(std::index_sequence_for<P...>{});
  };
  return detail::over_arguments(
      [&](auto sources) {
        return detail::combine<R>(detail::Decider::either, sources, Site(), finish);
      },
      std::forward<P>(promises)...);
}

/// Fulfils with the first value, or rejects with an `AggregateError` once every input has rejected.
template <detail::PromiseRange R, class T = detail::RangeValue<R>>
[[nodiscard]] detail::PromiseFrom<T, R> any(R&& promises, Site site = Site::current()) {
  return detail::first_of<T>(detail::Decider::fulfilment, detail::HeldSources(promises).states,
                             site);
}

/// The same, for arguments of one promise type.
template <detail::IsPromise P, detail::IsPromise... Rest>
[[nodiscard]] detail::PromiseFrom<detail::Unwrapped<P>, P, Rest...> any(P&& first, Rest&&... rest) {
  constexpr bool same = detail::SamePromises<P, Rest...>;
  static_assert(same, "any needs promises of one type");
  return detail::first_argument(detail::Decider::fulfilment, std::forward<P>(first),
                                std::forward<Rest>(rest)...);
}

}  // namespace tickloop
