#include "pool/writes.hpp"

namespace tickloop::detail {

// Repeats, since a step of one source can unblock another.
void Writes::advance_sources() const noexcept {
  for (bool advanced = true; std::exchange(advanced, false);)
    sources.for_each([&](WriteSource& source) { advanced = source.advance_now() || advanced; });
}

Duration Writes::patience() const noexcept {
  const bool any_is_wanted =
      !sources.empty() || jobs.any_of([](PoolJob& job) { return !job.cancelled(); });
  return any_is_wanted ? 30s : cancelled_file_grace;
}

bool Writes::advance() noexcept {
  List<PoolJob, IoCore> ended;
  List<PoolJob, IoCore> still_out;
  while (one_is_out()) {
    PoolJob& job = jobs.pop_front();
    (job.has_ended() ? ended : still_out).push_front(job);
  }
  while (!still_out.empty()) jobs.push_front(still_out.pop_front());
  const bool any = !ended.empty();
  while (!ended.empty()) ended.front().complete_now();
  advance_sources();
  return any;
}

}  // namespace tickloop::detail
