// The state that makes a simulated run repeatable from its seed, and verifies that it repeated.
// Loop thread only.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "inbox/loop_clock.hpp"
#include "tickloop/random.hpp"

namespace tickloop::detail {

/// A fingerprint of the events of a run. It is not cryptographic.
class Digest {
 public:
  void add(std::uint64_t word) noexcept { value_ = Random(value_ ^ word).next(); }

  void add(std::string_view bytes) noexcept {
    add(bytes.size());
    for (std::size_t start = 0; start < bytes.size(); start += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + start, std::min<std::size_t>(8, bytes.size() - start));
      add(word);
    }
  }

  std::uint64_t value() const noexcept { return value_; }

 private:
  std::uint64_t value_ = 0;
};

struct ReplayEvent {
  TimePoint time;
  /// The name of a simulated host, or a category such as "loop" or "faults".
  std::string track;
  std::string text;
  std::uint64_t digest;

  friend bool operator==(const ReplayEvent&, const ReplayEvent&) = default;
};

struct Replay {
  Replay(std::uint64_t seed, const LoopClock& loop_clock) noexcept
      : random(seed), scheduler_random(~seed), clock(loop_clock) {}

  /// Calls `describe` only if events are being recorded.
  template <class F>
  void record(std::string_view track, const F& describe) noexcept {
    constexpr std::size_t most_events = 2'000'000;
    if (!events || events->size() == most_events) [[likely]]
      return;
    try {
      events->push_back({clock.now(), std::string(track), describe(), digest.value()});
    } catch (const std::bad_alloc&) {
      events.reset();
    }
  }

  /// Differs for each loop of the process, and so must not affect what happens.
  const std::uint64_t serial = ++last_serial;
  /// Users and the loop draw from separate generators, so that neither shifts the other's numbers.
  Random random;
  Random scheduler_random;
  Digest digest;
  /// Where the latest callback was scheduled.
  Site last_site;
  const LoopClock& clock;
  std::optional<std::vector<ReplayEvent>> events;
  /// The start time and description of each fault drawn so far. Faults are numbered from 1.
  std::vector<std::pair<TimePoint, std::string>> faults;
  /// If set, only the faults with these numbers are injected.
  std::optional<std::set<std::size_t>> chosen_faults;

 private:
  static inline constinit std::atomic<std::uint64_t> last_serial = 0;
};

}  // namespace tickloop::detail
