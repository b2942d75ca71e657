// The latest events, in a ring that the loop thread writes and any thread may read.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <vector>

#include "monitor/ledger.hpp"

namespace tickloop::detail {

inline constexpr Nanos no_time = std::numeric_limits<Nanos>::min();

struct TraceEvent {
  enum class Type : std::uint8_t {
    task,
    microtask,
    checkpoint,
    file_job,
    cpu_job,
    timer_expiry,
    unfinished
  };

  Type type = Type::task;
  Source source = Source::script;
  Site site;
  const std::string* label = nullptr;
  Nanos start = 0;
  Nanos end = 0;
  /// When the work was scheduled. The trace's flow arrow starts here.
  Nanos scheduled = no_time;
  /// A task's lag, a job's wait, or the number of microtasks in a checkpoint.
  std::int64_t figure = 0;
  /// 0 is the loop thread.
  std::int32_t thread = 0;
  std::int32_t scheduling_thread = 0;
};

class FlightRecorder {
 public:
  explicit FlightRecorder(std::size_t capacity) : slots_(capacity) {}

  [[gnu::always_inline]] void record(const TraceEvent& event) noexcept {
    if (slots_.empty()) return;
    const std::uint64_t number = written_.load(std::memory_order_relaxed);
    Slot& slot = slots_[next_];
    next_ = next_ + 1 == slots_.size() ? 0 : next_ + 1;
    const Words words = pack(event);
    // Partner: `read`. A reader that sees any word of this event also sees its label, and sees that
    // `number` events were written.
#pragma GCC unroll 8
    for (std::size_t index = 0; index < words.size(); ++index)
      slot.words[index].store(words[index], std::memory_order_release);
    written_.store(number + 1, std::memory_order_release);  // Partner: `read`.
  }

  /// `unfinished` is what the loop is doing now.
  void write(std::ostream& out, std::int32_t loop_thread,
             const std::optional<TraceEvent>& unfinished) const;

 private:
  using Words = std::array<std::uint64_t, 8>;
  struct alignas(64) Slot {
    std::array<std::atomic<std::uint64_t>, 8> words;
  };

  /// A `bit_cast` would store the small fields and load them as words, which stalls the processor.
  [[gnu::always_inline]] static Words pack(const TraceEvent& event) noexcept {
    const auto word = [](auto value) { return static_cast<std::uint64_t>(value); };
    return {word(event.type) << 8 | word(event.source),
            key_of(event.site),
            std::bit_cast<std::uintptr_t>(event.label),
            word(event.start),
            word(event.end),
            word(event.scheduled),
            word(event.figure),
            word(event.thread) << 32 | static_cast<std::uint32_t>(event.scheduling_thread)};
  }
  static TraceEvent unpack(const Words& words) noexcept {
    const auto number = [&](std::size_t index) { return static_cast<std::int64_t>(words[index]); };
    return {static_cast<TraceEvent::Type>(words[0] >> 8),
            static_cast<Source>(words[0] & 0xFF),
            std::bit_cast<Site>(words[1]),
            std::bit_cast<const std::string*>(words[2]),
            number(3),
            number(4),
            number(5),
            number(6),
            static_cast<std::int32_t>(words[7] >> 32),
            static_cast<std::int32_t>(words[7])};
  }

  /// Returns the number of events that were overwritten.
  std::uint64_t read(std::vector<TraceEvent>& events) const;

  std::vector<Slot> slots_;
  std::size_t next_ = 0;
  std::atomic<std::uint64_t> written_{0};
};

}  // namespace tickloop::detail
