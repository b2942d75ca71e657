// The one mechanism behind `all`, `all_settled`, `race` and `any`. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <utility>
#include <vector>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

/// Which outcome of a single input decides a combination, before the others have settled.
enum class Decider : std::uint8_t { rejection, fulfilment, either, none };

/// Attaches a reaction to each input. Once decided, it takes the rest off again, so a promise
/// that never settles gathers nothing. It owns itself from `start` on.
class Combination : public Continuation, public OnLoopHeap {
 public:
  class Input final : public Microtask {
   public:
    Input() noexcept : Microtask(Site()) {}
    void run() override;
    void drop() noexcept override;
    [[nodiscard]] const PromiseState* passes_value_to() const noexcept override {
      return &combination->result();
    }

    template <class T>
    [[nodiscard]] StateOf<T>& as() const noexcept {
      return static_cast<StateOf<T>&>(*source);
    }

    Handle<PromiseState> source;
    Combination* combination = nullptr;
  };

  using Sources = std::vector<PromiseState*, HeapAllocator<PromiseState*>>;

  Combination(Decider decider, std::span<PromiseState* const> sources, Site site);
  Combination(const Combination&) = delete;
  Combination& operator=(const Combination&) = delete;
  virtual ~Combination();

  void start() noexcept;
  /// Nobody can get its result. `is_unheld` says that nothing refers to that either.
  void on_consumer_gone(bool is_unheld) noexcept;
  void withdraw() noexcept override;
  void destroy() noexcept override { delete this; }

 protected:
  [[nodiscard]] virtual const PromiseState& result() const noexcept = 0;
  /// `decider` is null when every input has settled and none decided.
  virtual void finish(std::span<const Input> inputs, const Input* decider) noexcept = 0;

 private:
  /// Ends it from the queue, so that a deep nest of combinations does not end recursively.
  struct Ending final : Microtask {
    explicit Ending(Combination& ended) noexcept : Microtask(Site()), combination(ended) {}
    void run() override { delete &combination; }
    void drop() noexcept override {}
    [[nodiscard]] const char* describe() const noexcept override { return nullptr; }

    Combination& combination;
  };

  void count_down() noexcept;

  std::vector<Input, HeapAllocator<Input>> inputs_;
  Ending ending_{*this};
  std::size_t waiting_;
  Decider decider_;
  bool lost_an_input_ = false;
};

using Inputs = std::span<const Combination::Input>;

template <class R>
class CombinedState final : public StateOf<R> {
 public:
  CombinedState() noexcept { this->watch_handles(true); }

  // One that nobody has handled may still be reported as rejected.
  void on_consumer_gone() noexcept override {
    if (combination != nullptr && this->handled())
      combination->on_consumer_gone(!this->has_handles());
  }

  Combination* combination = nullptr;
};

template <class R, class Finish>
class CombinationOf final : public Combination {
 public:
  CombinationOf(Decider decider, std::span<PromiseState* const> sources, Site site,
                CombinedState<R>& result, Finish&& finish)
      : Combination(decider, sources, site), result_(&result), finish_(std::move(finish)) {
    result.combination = this;
  }
  ~CombinationOf() override {
    result_->combination = nullptr;
    withdraw();  // While the inputs can still ask for the result.
  }

 private:
  [[nodiscard]] const PromiseState& result() const noexcept override { return *result_; }

  void finish(Inputs inputs, const Input* decider) noexcept override {
    try {
      finish_(inputs, decider, *result_);
    } catch (...) {
      result_->reject(std::current_exception());
    }
  }

  Producer<CombinedState<R>> result_;
  Finish finish_;
};

template <class R, class Finish>
Promise<R> combine(Decider decider, std::span<PromiseState* const> sources, Site site,
                   Finish finish) {
  auto* state = new CombinedState<R>;
  auto result = Access::make<Promise<R>>(state);
  (new CombinationOf<R, Finish>(decider, sources, site, *state, std::move(finish)))->start();
  return result;
}

}  // namespace tickloop::detail
