// On the simulated clock, gives real pool jobs an order that the seed fixes. Loop thread only.
//
// Results are set aside as they come. When the loop has nothing else to run, it draws one of the
// jobs that are out, and waits for that very one.
#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/core.hpp"
#include "sources/operation.hpp"

namespace tickloop::detail {

class Sequencer {
 public:
  explicit Sequencer(Core& core) noexcept : core_(core) {}

  void add(Operation& operation);
  void remove(Operation& operation) noexcept;
  void set_aside(std::unique_ptr<Operation> operation);

  [[nodiscard]] bool any_out() const noexcept { return !out_.empty(); }
  /// Sets aside the results that have come, and deletes those that were given up.
  void take_arrivals();
  /// Queues the completion of the next operation, and says whether it could.
  bool queue_next();
  /// Whether `queue_next` may be able to.
  [[nodiscard]] bool has_next() const noexcept {
    return !arrived_.empty() &&
           (drawn_ == nullptr || drawn_->waits_outside() || arrived_.contains(drawn_));
  }
  /// As `queue_next`, but waits unless that operation waits for the world outside.
  void wait_for_next();
  /// When `queue_next` should be asked again though nothing has arrived.
  [[nodiscard]] TimePoint next_look() const noexcept;

  void discard() noexcept {
    arrived_.clear();
    leftovers_.clear();
  }

 private:
  bool passed_over() noexcept;

  Core& core_;
  std::vector<Operation*> out_;
  std::unordered_map<Operation*, std::unique_ptr<Operation>> arrived_;
  /// Given up after they arrived. There is always room for all that are out.
  std::vector<std::unique_ptr<Operation>> leftovers_;
  Operation* drawn_ = nullptr;
  TimePoint drawn_at_;
};

}  // namespace tickloop::detail
