// The mechanism behind `all`, `all_settled` and the choices. Loop thread only.
//
// A *choice* is a combinator with one winning input: `race`, `any`, `select`, or `with_timeout` of
// a promise. A *take* is a wait that consumes something from a source, such as a read or a receive.
// Of the takes passed to a choice, only the winner consumes anything. A choice starts its takes in
// order. Before a source serves a take, it calls `review` and then `commit`.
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
enum class Decider : std::uint8_t {
  none,
  rejection,
  // A combination with any of the following is a choice.
  fulfilment,
  either,
  outcome,  ///< Like `either`, but the result always fulfils.
};

/// Attaches a reaction to each input. Once decided, it detaches the remaining reactions, so they do
/// not pile up on a promise that never settles. After `begin`, the combination deletes itself.
class Combination : public Work, public OnLoopHeap {
 public:
  class Input final : public Microtask {
   public:
    Input() noexcept : Microtask(Site()) {}

    void run() override;
    void drop() noexcept override;
    [[nodiscard]] Work* as_work() noexcept override { return combination; }
    [[nodiscard]] Combination* choice() noexcept override { return combination->choice(); }

    template <class T>
    [[nodiscard]] StateOf<T>& as() const noexcept {
      return static_cast<StateOf<T>&>(*source);
    }

    Handle<PromiseState> source;
    Combination* combination = nullptr;
    /// True if the input settled before the choice started. Its reaction is queued when the choice
    /// starts, in input order.
    bool deferred = false;
  };

  using Sources = std::vector<PromiseState*, HeapAllocator<PromiseState*>>;

  Combination(Decider decider, std::span<PromiseState* const> sources, PromiseState& result,
              Site origin);
  virtual ~Combination();

  void begin() noexcept;

  /// Closes each choice of `take` that a settled input will decide once its queued reaction runs.
  /// The losing takes then rest (see `PromiseState::Demand`).
  static void review(const PromiseState& take) noexcept {
    if (take.was_given_to_a_choice_) review_choices(take);
  }
  /// Called just before `take` settles. Makes it the winner of each open choice that it decides.
  static void commit(const PromiseState& take, bool fulfils) noexcept {
    if (take.was_given_to_a_choice_) commit_choices(take, fulfils);
  }

  [[nodiscard]] Combination* choice() noexcept final {
    return decider_ >= Decider::fulfilment ? this : nullptr;
  }
  [[nodiscard]] PromiseState* promise() const noexcept final { return result_.get(); }
  [[nodiscard]] bool is_waiting() const noexcept final { return !is_unheld_; }
  [[nodiscard]] PromiseState* find_job(int hops) const noexcept final;
  void for_each_source(const std::function<void(const PromiseState*)>& visit) const final {
    for (const Input& input : inputs_) visit(input.source.get());
  }
  [[nodiscard]] std::string describe() const override;
  void cancel() noexcept override;

 protected:
  /// `decider` is null when every input has settled and none decided, and after `give_up`.
  virtual void finish(std::span<const Input> inputs, const Input* decider) noexcept = 0;
  /// Finishes without a winner, unless there is one already.
  void give_up() noexcept;

  std::vector<Input, HeapAllocator<Input>> inputs_;
  /// The number of inputs that have yet to settle, plus one until `begin` ends.
  std::size_t waiting_;

 private:
  void run() final;
  void drop() noexcept final;
  void tear_down() noexcept final { delete this; }
  void on_wanted() noexcept final;
  void on_unwanted() noexcept final;
  void on_unheld() noexcept final;

  static void review_choices(const PromiseState& take) noexcept;
  static void commit_choices(const PromiseState& take, bool fulfils) noexcept;
  [[nodiscard]] bool is_decided_by(bool fulfilment) const noexcept;
  [[nodiscard]] bool has_queued_decider() const noexcept;
  static void rest_unless_wanted(PromiseState& source) noexcept;
  void close() noexcept;
  void decide() noexcept;
  void count_down() noexcept;
  void finish_when_free() noexcept;

  Producer<PromiseState> result_;
  const Input* winner_ = nullptr;
  /// After the decision: the index of the first input that the result may still have to wait for.
  std::size_t next_to_outlast_ = 0;
  /// How many choices, including this one, lie above the farthest take. 0 if there is no take.
  std::uint16_t depth_ = 0;
  Decider decider_;
  /// True once no further take may be served for this choice.
  bool closed_ = false;
  /// True while the choice starts its takes, unless a deciding reaction was already queued.
  bool is_starting_ = false;
  bool decided_ = false;
  bool is_unheld_ = false;
  bool lost_an_input_ = false;
};

using Inputs = std::span<const Combination::Input>;

template <class R, class Finish>
class CombinationOf final : public Combination {
 public:
  CombinationOf(Decider decider, std::span<PromiseState* const> sources, StateOf<R>& result,
                Site origin, Finish&& finish)
      : Combination(decider, sources, result, origin), finish_(std::move(finish)) {}

 private:
  void finish(Inputs inputs, const Input* decider) noexcept override {
    try {
      finish_(inputs, decider, static_cast<StateOf<R>&>(*promise()));
    } catch (...) {
      promise()->reject(std::current_exception());
    }
  }

  Finish finish_;
};

template <class R, class Finish>
Promise<R> combine(Decider decider, std::span<PromiseState* const> sources, Site site,
                   Finish finish) {
  auto result = new_promise<R>();
  (new CombinationOf<R, Finish>(decider, sources, Access::state(result), site, std::move(finish)))
      ->begin();
  return result;
}

}  // namespace tickloop::detail
