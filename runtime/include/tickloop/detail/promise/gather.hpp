// How each combinator builds its result from its inputs. Loop thread only.
#pragma once

#include <array>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tickloop/detail/promise/combination.hpp"
#include "tickloop/settled.hpp"

namespace tickloop::detail {

template <class R>
concept PromiseRange = std::ranges::input_range<R> && IsPromise<std::ranges::range_value_t<R>>;

template <class R>
using RangeValue = Unwrapped<std::ranges::range_value_t<R>>;

/// The states of a range of promises. A view may create its promises on the fly, so this keeps a
/// handle to each.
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
    if (state.rejected()) return {std::nullopt, state.take_reason()};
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

}  // namespace tickloop::detail
