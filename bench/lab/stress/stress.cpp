#include "lab/stress/stress.hpp"

#include <algorithm>

#include "lab/session.hpp"

namespace tickloop::lab {

std::vector<StressRun> run_stress(Rig& rig, const std::vector<StressOptions>& configurations) {
  using namespace std::chrono_literals;
  std::vector<Measurement> measurements(configurations.begin(), configurations.end());
  const Measurement& finest =
      *std::ranges::max_element(measurements, {}, &Measurement::planned_slices);
  const std::size_t rounds = finest.planned_slices();
  // As long as a subject has, within reason: a long run should not take twice its duration.
  const tl::Duration floor_length = std::clamp<tl::Duration>(
      std::min<tl::Duration>(finest.slice_length(),
                             tl::Duration(10s) / static_cast<std::int64_t>(rounds)),
      20ms, 1s);
  std::vector<std::size_t> slices_left;
  slices_left.reserve(measurements.size());
  for (const Measurement& each : measurements) slices_left.push_back(each.planned_slices());
  std::vector<int> times_behind(measurements.size());
  for (std::size_t round = 0; round < rounds && !interrupted(); ++round) {
    rig.progress.share = static_cast<double>(round) / static_cast<double>(rounds);
    for (std::size_t turn = 0; turn < measurements.size() && !interrupted(); ++turn) {
      // Each in its turn goes first. One with fewer slices spreads them over the rounds.
      const std::size_t index = (round + turn) % measurements.size();
      Measurement& each = measurements[index];
      if (round * each.planned_slices() % rounds >= each.planned_slices() ||
          slices_left[index] == 0)
        continue;
      // A backlog drains between slices, so an overloaded subject gets the rest of its time in one.
      const std::size_t slices = times_behind[index] >= 2 ? slices_left[index] : 1;
      const SliceOutcome outcome =
          rig.run_slice(each, each.slice_length() * static_cast<std::int64_t>(slices));
      times_behind[index] = outcome.fell_behind ? times_behind[index] + 1 : 0;
      // What a faulty queue has kept back would count against its next slice.
      slices_left[index] = outcome.sound ? slices_left[index] - slices : 0;
    }
    if (!interrupted()) rig.run_floor(floor_length);
  }
  std::vector<StressRun> runs;
  for (const Measurement& each : measurements) {
    if (each.begun()) runs.push_back(each.result());
  }
  return runs;
}

}  // namespace tickloop::lab
