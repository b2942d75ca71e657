// On the simulated clock, completes real pool jobs in an order set by the seed. Loop thread only.
//
// Results are set aside as they arrive. When the loop has nothing else to run, it draws one of the
// pending jobs at random, and waits for that job.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/core.hpp"
#include "inbox/inbox.hpp"
#include "sources/operation.hpp"

namespace tickloop::detail {

class Sequencer {
 public:
  explicit Sequencer(Core& core) noexcept : core_(core) {}

  /// An operation holds room for as long as it is attached, so that `add` cannot fail. If this
  /// throws, the room must still be released.
  void hold_room() { out_.reserve(std::bit_ceil(++attached_)); }
  void release_room() noexcept { --attached_; }

  void add(Operation& operation) noexcept {
    operation.place_in_sequencer_ = static_cast<std::uint32_t>(out_.size());
    out_.push_back(&operation);
  }

  void remove(Operation& operation) noexcept {
    const std::uint32_t place = operation.place_in_sequencer_;
    if (place >= out_.size() || out_[place] != &operation) return;
    out_[place] = out_.back();
    out_[place]->place_in_sequencer_ = place;
    out_.pop_back();
    if (drawn_ == &operation) drawn_ = nullptr;
    // An arrived operation is being given up. The caller still uses it, so delete it later.
    if (has_arrived(operation)) given_up_.move_to_back(operation);
  }

  void set_aside(std::unique_ptr<Operation> operation) noexcept {
    arrived_.push_front(*operation.release());
  }

  bool any_out() const noexcept { return !out_.empty(); }
  /// Sets aside the results that have arrived, and deletes the operations that were given up.
  void take_arrivals() {
    for (Inbox& completions = core_.mailbox->completions; completions.has_task();)
      completions.take().run();
    delete_given_up();
  }
  void delete_given_up() noexcept {
    while (!given_up_.empty()) delete &given_up_.pop_front();
  }

  /// Queues the completion of the next operation, and returns whether it could.
  bool queue_next() {
    take_arrivals();
    if (out_.empty()) return false;
    if (drawn_ == nullptr) {
      drawn_ = out_[core_.replay.scheduler_random.below(out_.size())];
      drawn_at_ = std::chrono::steady_clock::now();
    }
    if (!has_arrived(*drawn_) && (!passed_over() || arrived_.empty())) return false;

    Operation& operation = has_arrived(*drawn_) ? *drawn_ : arrived_.front();
    Finish finish{std::unique_ptr<Operation>(&operation)};
    // If there is no memory for the task, the operation stays among the arrivals.
    // NOLINTNEXTLINE(bugprone-unused-return-value)
    const OnExit keep([&] { static_cast<void>(finish.operation.release()); });
    core_.queues.add(Source::io, TaskInit(std::move(finish)), operation.site());
    operation.LinkFor<Sequencer>::unlink();
    core_.replay.digest.add(operation.place_in_sequencer_);
    remove(operation);
    return true;
  }

  /// Whether `queue_next` might succeed.
  bool has_next() const noexcept {
    return !arrived_.empty() &&
           (drawn_ == nullptr || drawn_->waits_outside() || has_arrived(*drawn_));
  }
  /// Like `queue_next`, but blocks for the drawn operation unless it waits for an outside event.
  void wait_for_next() {
    while (!queue_next() && drawn_ != nullptr && !drawn_->waits_outside()) {
      core_.mailbox->parker.park([this] { return core_.mailbox->completions.has_task(); },
                                 [] { return std::chrono::steady_clock::now() + look_interval; });
    }
    // Draw again next time, so that an operation that waits for an outside event blocks no others.
    drawn_ = nullptr;
  }

  /// Returns when to call `queue_next` again even if nothing more arrives.
  TimePoint next_look() const noexcept {
    return arrived_.empty() ? never : std::chrono::steady_clock::now() + look_interval;
  }

 private:
  struct Finish {
    void operator()() const { operation->finish_on_loop(); }
    std::unique_ptr<Operation> operation;
  };

  static constexpr Duration look_interval = 1ms;

  static bool has_arrived(const LinkFor<Sequencer>& operation) noexcept {
    return operation.linked();
  }

  // Returns whether to skip the drawn job. It may be waiting for the loop to handle another job's
  // result, so it is skipped after a timeout.
  bool passed_over() noexcept {
    constexpr Duration patience = 10s;
    if (std::chrono::steady_clock::now() - drawn_at_ > patience) drawn_->mark_waiting_outside();
    return drawn_->waits_outside();
  }

  Core& core_;
  std::vector<Operation*> out_;
  std::size_t attached_ = 0;
  /// The sequencer owns the operations in these two lists.
  List<Operation, Sequencer> arrived_;
  List<Operation, Sequencer> given_up_;
  Operation* drawn_ = nullptr;
  TimePoint drawn_at_;
};

}  // namespace tickloop::detail
