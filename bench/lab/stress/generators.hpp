// The sending ends of a stress run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <tickloop/tickloop.hpp>

#include "lab/scratch_file.hpp"
#include "lab/stress/conduit.hpp"
#include "lab/stress/schedule.hpp"

namespace tickloop::lab {

struct Offer {
  std::uint64_t offered = 0;
  std::uint64_t rejected = 0;
  tl::Histogram lag_ns;
  std::int64_t thread_cpu_ns = 0;
};

/// The body of a producer thread. `shares_cpu` says that there are more busy threads than CPUs.
Offer produce(const StressOptions& options, Schedule& plan, std::size_t stream, tl::TimePoint end,
              Conduit& conduit, bool shares_cpu);

/// Starts timers, file reads, fetches or CPU jobs from the loop's own thread.
class LoopGenerator {
 public:
  LoopGenerator(tl::Loop& loop, tl::Io& io, const StressOptions& options, std::string source,
                Schedule& schedule, std::size_t stream, Tally& tally);

  [[nodiscard]] const Offer& offer() const { return offer_; }

 private:
  void send_what_is_due();
  void send(tl::TimePoint planned, tl::TimePoint now);
  void receive(const Message& message);

  tl::Loop& loop_;
  tl::Io& io_;
  const StressOptions& options_;
  std::string source_;
  Schedule& schedule_;
  std::size_t stream_;
  Tally& tally_;
  std::string payload_;
  std::optional<ScratchFile> file_;
  std::optional<tl::SimulatedNetwork> network_;
  Offer offer_;
  std::int64_t in_flight_ = 0;
};

}  // namespace tickloop::lab
