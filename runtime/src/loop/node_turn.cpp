// Node's turn: a round of phases.
#include <algorithm>
#include <cstdint>

#include "loop/engine.hpp"

namespace tickloop::detail {
namespace {

class NodeTurn final : public Turn {
 public:
  explicit NodeTurn(Engine& engine) noexcept : engine_(engine) {}

  bool run() override {
    if (!timers()) return true;
    if (!poll_can_proceed()) return false;
    if (tasks<Step::poll_io, Source::io>(poll_batch) &&
        tasks<Step::poll_posted, Source::posted>(poll_batch) && check()) {
      reset();
    }
    return true;
  }

  void reset() noexcept override {
    step_ = Step::timers;
    begun_ = false;
  }

  [[nodiscard]] bool inside_batch() const noexcept override { return inside_batch_; }

 private:
  enum class Step : std::uint8_t { timers, poll_wait, poll_io, poll_posted, check, end };

  /// The most tasks that one turn takes from a source that other threads can flood.
  static constexpr std::size_t poll_batch = 256;

  // Each step returns false if the turn must pause, and true once it is done.

  bool timers() {
    if (step_ > Step::timers) return true;
    Timers& timers = engine_.timers;
    if (begin() && timers.any()) timers.collect(engine_.clock.now());
    while (timers.has_next()) {
      inside_batch_ = engine_.rules.batches;
      engine_.run_timer();
      if (!after_callback(timers.list_continues())) return false;
    }
    return finish(Step::timers);
  }

  /// Poll blocks only when there is no immediate, no due timer and nothing that has arrived.
  bool poll_can_proceed() {
    if (step_ > Step::poll_wait) return true;
    engine_.sleeper.hear_bell();
    const bool ready = engine_.has_task(Source::posted) || engine_.has_task(Source::immediate) ||
                       engine_.has_task(Source::io) ||
                       (engine_.has_deadline() && engine_.next_deadline() <= engine_.clock.now());
    return ready && finish(Step::poll_wait);
  }

  bool check() { return tasks<Step::check, Source::immediate>(unlimited, engine_.rules.batches); }

  /// Runs the tasks that were queued when the step began.
  template <Step This, Source From>
  bool tasks(std::size_t most, bool as_batch = false) {
    if (step_ > This) return true;
    if (begin()) left_ = std::min(engine_.waiting(From), most);
    while (left_ > 0 && engine_.has_task(From)) {
      --left_;
      inside_batch_ = as_batch;
      engine_.run_task(From);
      if (!after_callback(left_ > 0)) return false;
    }
    return finish(This);
  }

  bool after_callback(bool batch_continues) {
    if (inside_batch_ && batch_continues) return true;
    inside_batch_ = false;
    engine_.checkpoint.run();
    return !engine_.must_pause();
  }

  bool begin() noexcept { return !std::exchange(begun_, true); }

  bool finish(Step step) {
    // An exception left the batch at its last callback.
    if (inside_batch_ && !after_callback(false)) return false;
    step_ = static_cast<Step>(static_cast<int>(step) + 1);
    begun_ = false;
    return true;
  }

  Engine& engine_;
  Step step_ = Step::timers;
  bool begun_ = false;
  bool inside_batch_ = false;
  std::size_t left_ = 0;
};

}  // namespace

std::unique_ptr<Turn> make_node_turn(Engine& engine) { return std::make_unique<NodeTurn>(engine); }

}  // namespace tickloop::detail
