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
    do {
      if (!timers()) return true;
      if (at_exit() && !engine_.alive()) return true;
      if (!(pending() && idle_and_prepare())) return true;
      if (must_block()) return false;
      if (engine_.source == Source::idle && engine_.must_pause()) return true;
      if (!(poll() && check() && render() && close())) return true;
      step_ = Step::timers;
      first_turn_ = false;
    } while (engine_.may_go_on());
    return true;
  }

  void reset() noexcept override {
    step_ = Step::timers;
    begun_ = inside_batch_ = false;
    first_turn_ = true;
  }

  // Both ask before the first turn whether anything is referenced. After that Node 10 asks before
  // the timers, and Node 20 after them.
  [[nodiscard]] bool at_exit() const noexcept override {
    const bool after_timers = engine_.rules.exits_after_timers && !first_turn_;
    return !begun_ && step_ == (after_timers ? Step::pending : Step::timers);
  }

  [[nodiscard]] bool inside_batch() const noexcept override { return inside_batch_; }

 private:
  enum class Step : std::uint8_t {
    timers,
    pending,
    hooks,
    block,
    io,
    input,
    user_blocking,
    posted,
    background,
    check,
    render,
    close,
    end,
  };

  /// The most tasks that one turn takes from a source that other threads can flood.
  static constexpr std::size_t poll_batch = 256;

  // Each phase returns false if the turn must pause, and true once it is done. One that was done
  // before a pause does nothing.

  bool timers() {
    if (step_ > Step::timers) return true;
    Timers& timers = engine_.timers;
    if (!begun_) {
      engine_.checkpoint.run();  // What a budget left over.
      if (timers.any()) engine_.collect_timers(engine_.clock.now());
      begin(unlimited);
    }
    while (left_ > 0 && timers.has_next()) {
      --left_;
      as_part_of_batch(engine_.rules.batches, [this] { engine_.run_timer(); });
      if (!after_callback(timers.list_continues() && left_ > 0)) return false;
    }
    return finish(Step::timers);
  }

  bool pending() { return tasks<Step::pending, Source::pending>(); }

  bool idle_and_prepare() {
    if (step_ == Step::hooks && !begun_) engine_.phase_hooks.queue_all();
    return tasks<Step::hooks, Source::hook>();
  }

  /// Poll blocks only when nothing is queued or due. Idle callbacks run in its stead.
  bool must_block() {
    if (step_ > Step::block) return false;
    engine_.sleeper.hear_bell();
    if (!engine_.has_task(Source::posted) && !anything_else_ready()) {
      if (engine_.alive() && !engine_.idle.run_next()) return true;
      engine_.checkpoint.run();
    }
    engine_.poller.poll_unless_fresh();
    step_ = Step::io;
    return false;
  }

  bool anything_else_ready() {
    return engine_.any_queued() || engine_.has_task(Source::io) || engine_.timers.in_batch() ||
           engine_.checkpoint.has_work() || engine_.phase_hooks.forbid_waiting() ||
           (engine_.has_deadline() && engine_.next_deadline() <= engine_.clock.now());
  }

  bool poll() {
    return tasks<Step::io, Source::io>(poll_batch) && tasks<Step::input, Source::input>() &&
           tasks<Step::user_blocking, Source::user_blocking>() &&
           tasks<Step::posted, Source::posted>(poll_batch) &&
           tasks<Step::background, Source::background>();
  }

  bool check() { return tasks<Step::check, Source::immediate>(); }

  bool render() {
    if (step_ > Step::render) return true;
    if (!std::exchange(begun_, true) && engine_.frames.due() != never)
      engine_.frames.begin_if_due(engine_.clock.now());
    while (engine_.frames.under_way() && engine_.frames.run_next()) {
      if (!after_callback(false)) return false;
    }
    return finish(Step::render);
  }

  bool close() { return tasks<Step::close, Source::close>(); }

  /// Runs the tasks that were queued when the step began.
  template <Step This, Source From>
  [[gnu::always_inline]] bool tasks(std::size_t most = unlimited) {
    if (step_ > This) return true;
    if (!begun_) {
      const std::size_t waiting = engine_.waiting(From);
      if (waiting == 0) {
        step_ = after(This);
        return true;
      }
      begin(std::min(waiting, most));
    }
    while (left_ > 0 && engine_.has_task(From)) {
      if constexpr (From == Source::immediate) {
        run_immediate();
      } else {
        --left_;
        engine_.run_task(From);
      }
      if (!after_callback(left_ > 0)) return false;
    }
    return finish(This);
  }

  /// After a timer or an immediate has thrown, Node goes on to the next with no checkpoint.
  template <class F>
  bool as_part_of_batch(bool always, const F& run) {
    const std::uint64_t exceptions = engine_.exceptions;
    inside_batch_ = true;
    run();
    const bool threw = engine_.exceptions != exceptions;
    inside_batch_ = always || threw;
    return threw;
  }

  void run_immediate() {
    --left_;
    const bool threw =
        as_part_of_batch(engine_.rules.batches, [this] { engine_.run_task(Source::immediate); });
    // If that was the last, Node 20 takes the immediates that have been set meanwhile for the rest.
    if (threw && left_ == 0 && !engine_.rules.batches && !std::exchange(check_restarted_, true))
      begin(engine_.waiting(Source::immediate));
  }

  bool after_callback(bool batch_continues) {
    if (inside_batch_ && batch_continues) return true;
    inside_batch_ = false;
    engine_.checkpoint.run();
    engine_.deliver_reports();
    return !engine_.must_pause();
  }

  void begin(std::size_t callbacks) noexcept {
    begun_ = true;
    left_ = std::min(callbacks, engine_.options.phase_cap);
  }

  bool finish(Step step) {
    // An exception left the batch at its last callback.
    if (inside_batch_ && !after_callback(false)) return false;
    step_ = after(step);
    begun_ = check_restarted_ = false;
    return true;
  }

  static constexpr Step after(Step step) noexcept {
    return static_cast<Step>(static_cast<int>(step) + 1);
  }

  Engine& engine_;
  Step step_ = Step::timers;
  bool begun_ = false;
  bool inside_batch_ = false;
  bool first_turn_ = true;
  /// Node has no such limit, and so never ends a chain of immediates that throw.
  bool check_restarted_ = false;
  std::size_t left_ = 0;
};

}  // namespace

std::unique_ptr<Turn> make_node_turn(Engine& engine) { return std::make_unique<NodeTurn>(engine); }

}  // namespace tickloop::detail
