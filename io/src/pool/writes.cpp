#include "pool/writes.hpp"

#include <algorithm>

namespace tickloop::detail {

void Writes::finish(TimePoint deadline) noexcept {
  constexpr Duration patience = 30s;
  // Only one job can be waited for, and that one may hang.
  constexpr Duration between_looks = 10ms;
  TimePoint now = std::chrono::steady_clock::now();
  TimePoint last_end = now;
  for (advance_sources(); one_is_out(); advance_sources()) {
    const TimePoint limit = deadline != never
                                ? deadline
                                : last_end + (any_is_wanted() ? patience : cancelled_file_grace);
    if (now >= limit) return;
    jobs.front().wait_until(std::min(limit, now + between_looks));
    now = std::chrono::steady_clock::now();
    if (complete_those_that_ended()) last_end = now;
  }
}

// A step of one can make it the turn of another.
void Writes::advance_sources() const noexcept {
  for (bool advanced = true; std::exchange(advanced, false);)
    sources.for_each([&](WriteSource& source) { advanced = source.advance_now() || advanced; });
}

bool Writes::any_is_wanted() const noexcept {
  return !sources.empty() || jobs.any_of([](PoolJob& job) { return !job.cancelled(); });
}

bool Writes::complete_those_that_ended() noexcept {
  List<PoolJob, IoCore> ended;
  List<PoolJob, IoCore> still_out;
  while (one_is_out()) {
    PoolJob& job = jobs.pop_front();
    (job.has_ended() ? ended : still_out).push_front(job);
  }
  while (!still_out.empty()) jobs.push_front(still_out.pop_front());
  const bool any = !ended.empty();
  while (!ended.empty()) ended.front().complete_now();
  return any;
}

}  // namespace tickloop::detail
