// On the simulated clock, completes real pool jobs in an order set by the seed. Loop thread only.
//
// Results are set aside as they arrive. When the loop has nothing else to run, it draws one of the
// pending jobs at random, and waits for that job.
#pragma once

#include <bit>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/core.hpp"
#include "inbox/inbox.hpp"
#include "sources/operation.hpp"

namespace tickloop::detail {

class Sequencer {
 public:
  explicit Sequencer(Core& core) noexcept : core_(core) {}

  void add(Operation& operation) {
    leftovers_.reserve(std::bit_ceil(leftovers_.size() + out_.size() + 1));
    operation.place_in_sequencer_ = out_.size();
    out_.push_back(&operation);
  }

  void remove(Operation& operation) noexcept {
    const std::size_t place = operation.place_in_sequencer_;
    if (place >= out_.size() || out_[place] != &operation) return;
    out_[place] = out_.back();
    out_[place]->place_in_sequencer_ = place;
    out_.pop_back();
    if (drawn_ == &operation) drawn_ = nullptr;
    // An arrived operation is being given up. The caller still uses it, so delete it later.
    if (auto found = arrived_.extract(&operation)) leftovers_.push_back(std::move(found.mapped()));
  }

  void set_aside(std::unique_ptr<Operation> operation) {
    arrived_[operation.get()] = std::move(operation);
  }

  bool any_out() const noexcept { return !out_.empty(); }
  /// Sets aside the results that have arrived, and deletes the operations that were given up.
  void take_arrivals() {
    for (Inbox& completions = core_.mailbox->completions; completions.has_task();)
      completions.take().run();
    while (!leftovers_.empty()) {
      const std::unique_ptr<Operation> last = std::move(leftovers_.back());
      leftovers_.pop_back();
    }
  }

  /// Queues the completion of the next operation, and returns whether it could.
  bool queue_next() {
    take_arrivals();
    if (out_.empty()) return false;
    if (drawn_ == nullptr) {
      drawn_ = out_[core_.replay.scheduler_random.below(out_.size())];
      drawn_at_ = std::chrono::steady_clock::now();
    }
    auto next = arrived_.find(drawn_);
    if (next == arrived_.end() && passed_over()) next = arrived_.begin();
    if (next == arrived_.end()) return false;

    Operation& operation = *next->first;
    core_.replay.digest.add(operation.place_in_sequencer_);
    auto finish = [owned = std::move(next->second)] { owned->finish_on_loop(); };
    arrived_.erase(next);
    core_.queues.add(Source::io, TaskInit(std::move(finish)), operation.site());
    remove(operation);
    return true;
  }

  /// Whether `queue_next` might succeed.
  bool has_next() const noexcept {
    return !arrived_.empty() &&
           (drawn_ == nullptr || drawn_->waits_outside() || arrived_.contains(drawn_));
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

  void discard() noexcept {
    arrived_.clear();
    leftovers_.clear();
  }

 private:
  static constexpr Duration look_interval = 1ms;

  // Returns whether to skip the drawn job. It may be waiting for the loop to handle another job's
  // result, so it is skipped after a timeout.
  bool passed_over() noexcept {
    constexpr Duration patience = 10s;
    if (std::chrono::steady_clock::now() - drawn_at_ > patience) drawn_->mark_waiting_outside();
    return drawn_->waits_outside();
  }

  Core& core_;
  std::vector<Operation*> out_;
  std::unordered_map<Operation*, std::unique_ptr<Operation>> arrived_;
  /// Operations that were given up after they arrived. Has capacity for all pending operations.
  std::vector<std::unique_ptr<Operation>> leftovers_;
  Operation* drawn_ = nullptr;
  TimePoint drawn_at_;
};

}  // namespace tickloop::detail
