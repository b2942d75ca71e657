// `all`, `all_settled`, `race`, `any` and `select`, over a range of promises or over arguments.
// Loop thread only. Results keep the order of the inputs, and every input counts as handled.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "tickloop/detail/promise/gather.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/settled.hpp"

namespace tickloop {

/// Fulfils with the outcome of `promise`, and never rejects.
template <detail::IsPromise P, class T = detail::Unwrapped<P>>
PromiseFrom<Settled<T>, P> settled(P&& promise, Site site = Site::current()) {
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
[[nodiscard]] PromiseFrom<detail::AllOf<T>, R> all(R&& promises, Site site = Site::current()) {
  return detail::gather_vector<detail::Value, T, detail::AllOf<T>>(
      detail::Decider::rejection, detail::HeldSources(promises).states, site);
}

/// Like `all` of a range, but fulfils with a tuple, in which a void promise is a `std::monostate`.
template <detail::IsPromise... P>
[[nodiscard]] PromiseFrom<std::tuple<detail::Stored<detail::Unwrapped<P>>...>, P...> all(
    P&&... promises) {
  const auto gather = [](auto sources) {
    return detail::gather_tuple<detail::Value, detail::Unwrapped<P>...>(detail::Decider::rejection,
                                                                        sources);
  };
  return detail::over_arguments(gather, std::forward<P>(promises)...);
}

/// Fulfils with every outcome once all have settled.
template <detail::PromiseRange R, class T = detail::RangeValue<R>>
[[nodiscard]] PromiseFrom<std::vector<Settled<T>>, R> all_settled(R&& promises,
                                                                  Site site = Site::current()) {
  return detail::gather_vector<detail::Outcome, T, std::vector<Settled<T>>>(
      detail::Decider::none, detail::HeldSources(promises).states, site);
}

/// Like `all_settled` of a range, but fulfils with a tuple.
template <detail::IsPromise... P>
[[nodiscard]] PromiseFrom<std::tuple<Settled<detail::Unwrapped<P>>...>, P...> all_settled(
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
[[nodiscard]] PromiseFrom<T, R> race(R&& promises, Site site = Site::current()) {
  return detail::first_of<T>(detail::Decider::either, detail::HeldSources(promises).states, site);
}

/// The same, for arguments of one promise type.
template <detail::IsPromise P, detail::IsPromise... Rest>
[[nodiscard]] PromiseFrom<detail::Unwrapped<P>, P, Rest...> race(P&& first, Rest&&... rest) {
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
[[nodiscard]] PromiseFrom<R, P...> select(P&&... promises) {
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
[[nodiscard]] PromiseFrom<T, R> any(R&& promises, Site site = Site::current()) {
  return detail::first_of<T>(detail::Decider::fulfilment, detail::HeldSources(promises).states,
                             site);
}

/// The same, for arguments of one promise type.
template <detail::IsPromise P, detail::IsPromise... Rest>
[[nodiscard]] PromiseFrom<detail::Unwrapped<P>, P, Rest...> any(P&& first, Rest&&... rest) {
  constexpr bool same = detail::SamePromises<P, Rest...>;
  static_assert(same, "any needs promises of one type");
  return detail::first_argument(detail::Decider::fulfilment, std::forward<P>(first),
                                std::forward<Rest>(rest)...);
}

}  // namespace tickloop
