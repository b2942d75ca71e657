// Waiting on the simulated clock: pool jobs end in the seed's order, and then the clock jumps to
// the next deadline. Loop thread only.
#pragma once

#include <cstdint>

#include "core/waiting.hpp"
#include "waiting/sleeper.hpp"

namespace tickloop::detail {

class SimulatedWaiting final : public Waiting {
 public:
  SimulatedWaiting(Core& core, Watchers& watchers, Sequencer& sequencer, Sleeper& sleeper) noexcept
      : core_(core), watchers_(watchers), sequencer_(sequencer), sleeper_(sleeper) {}

  bool wait(const Slice& slice) override;
  [[nodiscard]] NextStep next_step() const noexcept override;
  [[nodiscard]] bool counts_turns() const noexcept override { return true; }
  void on_turn_end(const Slice& slice) override;

 private:
  Core& core_;
  Watchers& watchers_;
  Sequencer& sequencer_;
  Sleeper& sleeper_;
  TimePoint instant_;
  std::uint64_t turns_at_instant_ = 0;
  std::uint64_t turns_with_jobs_out_ = 0;
};

}  // namespace tickloop::detail
