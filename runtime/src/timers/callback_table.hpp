// The callbacks that have an id: timers, immediates, frame and idle callbacks, and phase hooks.
// Loop thread only.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "base/block_queue.hpp"
#include "base/cpu.hpp"
#include "tickloop/callback_id.hpp"
#include "tickloop/detail/promise/task.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

inline constexpr std::uint32_t no_index = std::numeric_limits<std::uint32_t>::max();

/// How many things keep a loop running.
using AliveCount = std::ptrdiff_t;

using IdQueue = BlockQueue<CallbackId, 512>;

enum class Kind : std::uint8_t {
  // Timers.
  native,
  arrival,  ///< A message of a simulated network.
  every_skipping,
  every_catching_up,
  timeout,
  interval,
  // The rest.
  delay_list,  ///< No callback: the head of Node's list of the timers with one delay.
  immediate,
  frame,
  idle,
  idle_hook,
  prepare_hook,
};

/// What a list of the things that keep a loop alive calls it.
constexpr const char* name_of(Kind kind) noexcept {
  constexpr std::array names{"timer",
                             "message in flight",
                             "repeating timer",
                             "repeating timer",
                             "timeout",
                             "interval",
                             "",
                             "immediate",
                             "animation frame callback",
                             "idle callback",
                             "idle phase hook",
                             "prepare hook"};
  return names[static_cast<std::size_t>(kind)];
}

constexpr bool is_timer(Kind kind) noexcept { return kind < Kind::delay_list; }
constexpr bool is_javascript_timer(Kind kind) noexcept {
  return kind == Kind::timeout || kind == Kind::interval;
}

/// What only some callbacks need: those that repeat, Node's timers, and idle callbacks that time
/// out.
struct Schedule {
  TimePoint deadline;
  /// The period, or a JavaScript timer's delay.
  Duration delay{};
  /// Neighbours in a `delay_list`. An idle callback keeps the id of its timeout here.
  std::uint32_t previous = no_index;
  std::uint32_t next = no_index;
};

/// An id is an index and a generation, which changes when the id ends. Tasks never move. What it
/// takes to check or clear an id is kept apart from them, so that it fits the processor's caches.
class CallbackTable {
 public:
  /// Each callback counts in `alive` while it is referenced.
  explicit CallbackTable(AliveCount& alive) noexcept;

  /// The callback is referenced.
  CallbackId add(TaskInit task, Site site, Kind kind);
  /// Adds a callback and queues its id, or does neither.
  CallbackId add_to(IdQueue& ids, Heap& heap, TaskInit task, Site site, Kind kind);
  Schedule& add_schedule(CallbackId id);

  /// Ends a live id. If its callback is running, that is destroyed when it returns.
  void remove(CallbackId id) noexcept;
  /// Ends a live id, and calls its callback.
  void run(CallbackId id);
  /// Calls the callback of a live id, and keeps it.
  void call(CallbackId id);
  /// Says whether that changed anything.
  bool set_referenced(CallbackId id, bool referenced) noexcept;

  [[nodiscard]] bool live(CallbackId id) const noexcept {
    return id.index < entries_.size() && entries_[id.index].generation == (id.generation | 1);
  }
  [[nodiscard]] CallbackId id_of(std::uint32_t index) const noexcept {
    return {index, entries_[index].generation};
  }
  [[nodiscard]] Kind kind(CallbackId id) const noexcept { return entries_[id.index].kind; }
  [[nodiscard]] bool referenced(CallbackId id) const noexcept {
    return entries_[id.index].referenced;
  }
  [[nodiscard]] bool has_schedule(CallbackId id) const noexcept {
    return entries_[id.index].has_schedule;
  }
  /// How many JavaScript timers deep this one was set.
  std::uint8_t& nesting(CallbackId id) noexcept { return entries_[id.index].nesting; }
  [[nodiscard]] Task& task(CallbackId id) const noexcept {
    return chunks_[id.index / chunk_size].tasks->slots[id.index % chunk_size];
  }
  [[nodiscard]] Schedule& schedule(std::uint32_t index) const noexcept {
    return (*chunks_[index / chunk_size].schedules)[index % chunk_size];
  }

  /// `id` may be stale.
  void prefetch(CallbackId id) const noexcept {
    prefetch_for_write(&entries_[id.index]);
    if (chunks_[id.index / chunk_size].tasks) prefetch_for_read(&task(id));
  }

  /// `visit` is given each live id, and may add and remove ids.
  template <class F>
  void for_each(const F& visit) const {
    for (std::uint32_t index = 0; index < entries_.size(); ++index) {
      if (live(id_of(index))) visit(id_of(index));
    }
  }

  [[nodiscard]] bool has_surplus() const noexcept { return empty_chunks_ > kept_chunks; }
  /// Frees what a burst left behind.
  void trim() noexcept;

 private:
  struct Entry {
    /// Odd while the id is live.
    std::uint32_t generation;
    Kind kind;
    std::uint8_t nesting;
    bool referenced;
    bool needs_destroying : 1;
    bool has_schedule : 1;
  };

  static constexpr std::uint32_t chunk_size = 256;
  struct alignas(sizeof(Task)) Tasks {
    std::array<Task, chunk_size> slots;
  };
  using Schedules = std::array<Schedule, chunk_size>;
  static constexpr std::size_t kept_chunks =
      idle_reserve_bytes / (sizeof(Tasks) + sizeof(Schedules));

  struct Chunk {
    std::unique_ptr<Tasks> tasks;
    /// Made when the first of the tasks needs one.
    std::unique_ptr<Schedules> schedules;
    /// A bit for each task.
    std::array<std::uint64_t, chunk_size / 64> occupied{};
    std::uint32_t used = 0;
  };

  std::uint32_t occupy();
  void grow();
  void end(CallbackId id) noexcept;
  void vacate(std::uint32_t index) noexcept;

  AliveCount& alive_;
  std::vector<Entry> entries_;
  std::vector<Chunk> chunks_;
  /// The chunks that have a free slot. Its capacity is at least the number of chunks.
  std::vector<std::uint32_t> open_chunks_;
  std::uint32_t first_generation_;
  std::uint32_t calling_ = no_index;
  /// Chunks that have memory and no task.
  std::size_t empty_chunks_ = 0;
};

}  // namespace tickloop::detail
