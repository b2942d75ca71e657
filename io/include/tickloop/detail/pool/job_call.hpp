// Splits the arguments of `offload` into the job's own, a priority and a stop token.
#pragma once

#include <cstddef>
#include <memory>
#include <stop_token>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tickloop/detail/pool/cpu_work.hpp"
#include "tickloop/source.hpp"

namespace tickloop::detail {

struct JobSettings {
  PoolLane lane;
  Site site;
  Priority priority = Priority::user_visible;
  std::stop_token stop{};
};

/// `Args` are the job's own arguments, then an optional `Priority`, then an optional stop token.
template <class F, class... Args>
class JobCall {
  template <std::size_t I>
  using Arg = std::decay_t<std::tuple_element_t<I, std::tuple<Args...>>>;

  template <class T, std::size_t Count>
  static constexpr bool ends_with() {
    if constexpr (Count == 0) {
      return false;
    } else {
      return std::is_same_v<Arg<Count - 1>, T>;
    }
  }

  static constexpr std::size_t all = sizeof...(Args);
  static constexpr std::size_t before_token = all - (ends_with<std::stop_token, all>() ? 1 : 0);
  static constexpr std::size_t own = before_token - (ends_with<Priority, before_token>() ? 1 : 0);

  template <bool WithPriority, bool WithToken, std::size_t... I>
  static constexpr auto indices(std::index_sequence<I...> /*first*/) {
    if constexpr (WithPriority && own != before_token) {
      return indices<false, WithToken>(std::index_sequence<I..., own>());
    } else if constexpr (WithToken && before_token != all) {
      return std::index_sequence<I..., before_token>();
    } else {
      return std::index_sequence<I...>();
    }
  }
  template <bool WithPriority, bool WithToken>
  using Indices = decltype(indices<WithPriority, WithToken>(std::make_index_sequence<own>()));

  template <std::size_t... I>
  static constexpr bool takes(std::index_sequence<I...> /*indices*/) {
    return std::is_invocable_v<std::decay_t<F>&, Arg<I>...>;
  }

 public:
  /// Returns the indices of the arguments to pass to the job. The priority and the stop token are
  /// included if the job accepts them.
  static constexpr auto passed() {
    if constexpr (takes(Indices<true, true>())) {
      return Indices<true, true>();
    } else if constexpr (takes(Indices<true, false>())) {
      return Indices<true, false>();
    } else if constexpr (takes(Indices<false, true>())) {
      return Indices<false, true>();
    } else {
      return Indices<false, false>();
    }
  }

  /// Only for `JobResult`.
  template <std::size_t... I>
  static std::type_identity<OffloadResult<F, Arg<I>...>> result(std::index_sequence<I...> indices);

  static JobSettings settings(PoolLane lane, Site site,
                              [[maybe_unused]] const std::remove_reference_t<Args>&... args) {
    JobSettings settings{lane, site};
    if constexpr (own != before_token) settings.priority = std::get<own>(std::tie(args...));
    if constexpr (before_token != all) settings.stop = std::get<before_token>(std::tie(args...));
    return settings;
  }

  template <std::size_t... I>
  static std::unique_ptr<CpuWork> make_work(std::index_sequence<I...> /*indices*/, F&& callable,
                                            [[maybe_unused]] std::tuple<Args&&...> args) {
    return std::make_unique<CpuCall<std::decay_t<F>, Arg<I>...>>(
        // NOLINTNEXTLINE(bugprone-use-after-move): each `get` moves a different element
        std::forward<F>(callable), std::get<I>(std::move(args))...);
  }
};

/// The result type of the job `F`. It does not exist if the job cannot be called with `Args`.
template <class F, class... Args>
using JobResult =
    typename decltype(JobCall<F, Args...>::result(JobCall<F, Args...>::passed()))::type;

}  // namespace tickloop::detail
