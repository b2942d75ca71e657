// A loop's state, and the steps that every profile's turn is made of. Loop thread only.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "dom/mutations.hpp"
#include "inbox/mailbox.hpp"
#include "loop/checkpoint.hpp"
#include "loop/frames.hpp"
#include "loop/idle_callbacks.hpp"
#include "loop/phase_hooks.hpp"
#include "loop/rules.hpp"
#include "loop/sleeper.hpp"
#include "loop/slice.hpp"
#include "loop/time_source.hpp"
#include "monitor/probe.hpp"
#include "polling/poller.hpp"
#include "simulation/sequencer.hpp"
#include "tickloop/detail/digest.hpp"
#include "tickloop/detail/port.hpp"
#include "tickloop/detail/queues.hpp"
#include "timers/callback_table.hpp"
#include "timers/timers.hpp"

namespace tickloop::detail {

/// The order in which a profile takes callbacks from its queues. A turn can be left after any
/// callback and goes on from there, so slicing a run never changes the order.
class Turn {
 public:
  virtual ~Turn() = default;

  /// Runs a turn, or the rest of one. False if it cannot go on without waiting.
  virtual bool run() = 0;
  /// The loop has emptied: the next run starts a new turn.
  virtual void reset() noexcept = 0;
  /// Whether a loop with nothing referenced ends here. Elsewhere its turn goes on.
  [[nodiscard]] virtual bool at_exit() const noexcept { return true; }
  /// Whether the turn was left where no checkpoint may come.
  [[nodiscard]] virtual bool inside_batch() const noexcept { return false; }
};

std::unique_ptr<Turn> make_browser_turn(Engine& engine);
std::unique_ptr<Turn> make_node_turn(Engine& engine);

struct QueuedImmediate {
  Engine* engine;
  CallbackId id;

  void operator()() const;
};

class Engine : public Queues {
 public:
  explicit Engine(const LoopOptions& settings);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// The engine of the calling thread.
  static Engine& current() { return static_cast<Engine&>(this_loop()); }

  RunResult run(const Slice& slice);
  void stop() noexcept;
  ShutdownReport shut_down(const ShutdownOptions& settings, Site site);

  /// Whether a step would run something at once, apart from what is due by the clock.
  [[nodiscard]] bool has_ready_work() const noexcept;
  /// When a waiting loop must wake.
  [[nodiscard]] TimePoint wake_time() const noexcept {
    return std::min(next_deadline(), idle.next_period());
  }
  /// Tells those who follow the deadlines from outside the loop.
  void deadlines_changed() noexcept {
    if (probe != nullptr) [[unlikely]]
      probe->deadlines_changed();
    if (host_is_waiting) [[unlikely]]
      poller.deadline_added();
  }

  /// Whether anything referenced is left.
  [[nodiscard]] bool alive() const noexcept {
    return queue(Source::posted).size() > posted_callbacks || table.any_referenced() ||
           referenced_holds != 0 || alive_otherwise();
  }

  /// Whether the turn must return to the caller of `run`, now that a callback is over.
  [[nodiscard]] bool must_pause() const noexcept { return watchful_ && slice_is_over(); }

  /// Whether another turn may follow at once, with none of the checks that `run` makes between two.
  [[nodiscard]] bool may_go_on() const noexcept {
    return free_running_ && !must_pause() && alive();
  }

  /// The earliest time at which a timer or a frame falls due.
  [[nodiscard]] TimePoint next_deadline() const noexcept {
    return std::min(timers.earliest(), frames.due());
  }
  [[nodiscard]] bool has_deadline() const noexcept { return timers.any() || frames.due() != never; }

  /// The inbox that feeds `from` once its local queue is empty, if it has one.
  [[nodiscard]] Inbox* inbox_of(Source from) const noexcept {
    if (from == Source::posted) return &mailbox->posts;
    return from == Source::io ? completions_ : nullptr;
  }

  /// Whether any local queue has a task, apart from immediates that are not referenced.
  [[nodiscard]] bool any_queued() const noexcept {
    return (occupied & ~bit_of(Source::immediate)) != 0 || !queue(Source::posted).empty() ||
           queue(Source::immediate).size() > queued_immediates || table.any_immediate_referenced();
  }

  /// The sources, apart from `posted`, that may have something to run.
  [[nodiscard]] Sources others_ready() const noexcept {
    const bool completed =
        completions_ != nullptr && (completions_->has_gathered() || !completions_->quiet());
    return occupied | (timers.in_batch() ? bit_of(Source::timer) : 0) |
           (completed ? bit_of(Source::io) : 0);
  }

  [[nodiscard]] std::size_t waiting(Source from) const noexcept {
    const Inbox* remote = inbox_of(from);
    return queue(from).size() + (remote != nullptr ? remote->backlog() : 0);
  }

  [[gnu::always_inline]] bool has_task(Source from) const {
    Inbox* remote = inbox_of(from);
    return !queue(from).empty() || (remote != nullptr && remote->has_task());
  }

  /// The next task of `from`, if the loop has seen one.
  [[nodiscard]] const Task* peek(Source from) const noexcept {
    if (!queue(from).empty()) return &queue(from).front();
    const Inbox* remote = inbox_of(from);
    return remote != nullptr && remote->has_gathered() ? &remote->peek() : nullptr;
  }

  /// Runs the next task of a source that has one. No checkpoint follows.
  [[gnu::always_inline]] void run_task(Source from) {
    Inbox* remote = inbox_of(from);
    const bool is_local = remote == nullptr || !queue(from).empty();
    const std::int32_t thread = is_local || probe == nullptr ? 0 : remote->next_thread();
    Task& task = is_local ? dequeue(from) : remote->take();
    if (probe != nullptr) [[unlikely]]
      probe->begin_task(from, task.site, task.stamp, never, thread);
    invoke(from, task.site, [&task] { task.run(); });
  }

  /// Runs the next timer of a batch that has one. No checkpoint follows.
  void run_timer() {
    const auto [deadline, id] = timers.next();
    const Task& task = table.task(id);
    run_due(table.kind(id) == Kind::arrival ? Source::io : Source::timer, task.site, task.stamp,
            deadline, [this] { timers.run_next(); });
  }

  /// Runs a callback that was set at `stamp` to run at `due`. No checkpoint follows.
  template <class F>
  void run_due(Source from, Site origin, Stamp stamp, TimePoint due, const F& callback) {
    if (probe != nullptr) [[unlikely]]
      probe->begin_task(from, origin, stamp, due, 0);
    invoke(from, origin, callback);
  }

  /// Starts a batch of the timers that are due.
  void collect_timers(TimePoint now) {
    if (timers.in_batch() || timers.earliest() > now) return;
    tell_probe(Activity::housekeeping);
    timers.collect(now);
  }

  void tell_probe(Activity activity) const noexcept {
    if (probe != nullptr) [[unlikely]]
      probe->begin_other(activity);
  }

  template <class F>
  [[gnu::always_inline]] void invoke(Source from, Site origin, const F& callback) {
    source = from;
    last_site_ = origin;
    ++callbacks_run_;
    if (clock.simulated()) [[unlikely]]
      digest_task();
    try {
      callback();
    } catch (...) {
      ++exceptions;
      hooks.report_error();
    }
  }

  /// Between two steps: calls the monitor's hook if it has reports, and says whether it had.
  bool deliver_reports() { return probe != nullptr && deliver_monitors_reports(); }

  CallbackId start_immediate(TaskInit callback, Site site);
  bool clear(CallbackId id) noexcept {
    return (probe == nullptr && timers.clear_quickly(id)) || clear_any(id);
  }
  void set_referenced(CallbackId id, bool referenced) noexcept;

  [[nodiscard]] bool has_surplus() const noexcept;
  /// Frees the memory that a burst left behind.
  void trim() noexcept;

  const std::thread::id thread = std::this_thread::get_id();
  const LoopOptions options;
  const Rules rules;
  const std::shared_ptr<Mailbox> mailbox;
  TimeSource clock;
  Hooks hooks;
  Checkpoint checkpoint{*this, hooks, rules, options.checkpoint_budget};
  CallbackTable table;
  Timers timers{*this, table, clock, rules};
  Frames frames{*this};
  IdleCallbacks idle{*this};
  PhaseHooks phase_hooks{*this};
  Mutations mutations;
  Poller poller{*this};
  Sleeper sleeper{*this};

  Sequencer sequencer{*this};
  /// For users and for the loop's own choices, so that neither shifts the other's numbers.
  Random random{options.seed};
  Random draws{~options.seed};
  Digest digest;

  std::vector<std::pair<std::weak_ptr<void>, Site>> senders;
  std::shared_ptr<void> io_state;
  List<Hold> holds;
  std::size_t referenced_holds = 0;
  /// The `Operation`s that the loop waits for.
  std::size_t operations = 0;
  /// As `posted_callbacks`, for Node's queue of immediates.
  std::size_t queued_immediates = 0;
  /// How many callbacks have thrown.
  std::uint64_t exceptions = 0;
  bool running = false;

 private:
  [[gnu::noinline]] bool clear_any(CallbackId id) noexcept;
  [[nodiscard]] bool alive_otherwise() const noexcept;
  [[nodiscard]] bool slice_is_over() const noexcept;
  /// Grows with each task, and with each checkpoint that its budget cut short.
  [[nodiscard]] std::uint64_t progress() const noexcept {
    return callbacks_run_ + checkpoint.cuts();
  }
  StopReason run_turns();
  bool wait();
  [[nodiscard]] bool nothing_can_wake() const noexcept;
  void count_simulated_turn();
  void digest_task() noexcept;
  bool deliver_monitors_reports();
  bool stop_borrowing(std::optional<TimePoint> deadline) noexcept;
  template <class F>
  void for_each_hold(const F& visit) noexcept {
    List<Hold> left;
    left.splice(holds);
    while (!left.empty()) {
      Hold& hold = left.pop_front();
      holds.push_back(hold);
      visit(hold);
    }
  }
  bool discard() noexcept;
  void take_waiters(List<Job>& waiters) noexcept;

  /// Coroutines and handlers that a shutdown could not destroy, because a job that may borrow from
  /// them was still running.
  List<Job> spared_;
  std::unique_ptr<Turn> turn_;
  /// Null on the simulated clock, where completions go through the sequencer.
  Inbox* completions_ = clock.simulated() ? nullptr : &mailbox->completions;
  Slice slice_;
  /// Whether anything could end the slice early.
  bool watchful_ = false;
  bool free_running_ = false;
  bool stopping_ = false;
  std::uint64_t callbacks_run_ = 0;
  std::uint64_t progress_before_slice_ = 0;
  Site last_site_;
  TimePoint instant_;
  std::uint64_t turns_at_instant_ = 0;
  std::uint64_t turns_with_jobs_out_ = 0;
};

}  // namespace tickloop::detail
