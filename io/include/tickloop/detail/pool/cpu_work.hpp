// The callable of an `offload`, its arguments and its result.
#pragma once

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

class CpuWork {
 public:
  virtual ~CpuWork() = default;
  /// Pool thread.
  virtual void run() = 0;
  /// Loop thread. Called only if `run` did not throw.
  virtual void fulfil(PromiseState& promise) noexcept = 0;
};

template <class F, class... Args>
using OffloadResult =
    std::remove_cvref_t<std::invoke_result_t<std::decay_t<F>&, std::decay_t<Args>...>>;

template <class F, class... Args>
class CpuCall final : public CpuWork {
 public:
  template <class G, class... A>
  explicit CpuCall(G&& callable, A&&... args)
      : callable_(std::forward<G>(callable)), args_(std::forward<A>(args)...) {}

  void run() override {
    if constexpr (std::is_void_v<Result>) {
      std::apply(callable_, std::move(args_));
      result_.emplace();
    } else {
      result_.emplace(std::apply(callable_, std::move(args_)));
    }
  }

  void fulfil(PromiseState& promise) noexcept override {
    static_cast<StateOf<Result>&>(promise).fulfil(std::move(*result_));
  }

 private:
  using Result = OffloadResult<F, Args...>;

  F callable_;
  std::tuple<Args...> args_;
  std::optional<Stored<Result>> result_;
};

}  // namespace tickloop::detail
