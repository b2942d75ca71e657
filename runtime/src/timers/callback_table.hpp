// The callbacks that have an id: timers, immediates, frame and idle callbacks, and phase hooks.
// Loop thread only.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "base/block_queue.hpp"
#include "base/cpu.hpp"
#include "tickloop/callbacks.hpp"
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
  arrival,       ///< A message of a simulated network.
  delayed_post,  ///< A timer that only queues a task, and does so as soon as it is due.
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

/// The name of `kind` in the list of what keeps a loop alive.
constexpr const char* name_of(Kind kind) noexcept {
  constexpr std::array names{"timer",           "message in flight",
                             "delayed task",    "repeating timer",
                             "repeating timer", "timeout",
                             "interval",        "",
                             "immediate",       "animation frame callback",
                             "idle callback",   "idle phase hook",
                             "prepare hook"};
  return names[static_cast<std::size_t>(kind)];
}

constexpr bool is_timer(Kind kind) noexcept { return kind < Kind::delay_list; }
constexpr bool is_javascript_timer(Kind kind) noexcept {
  return kind == Kind::timeout || kind == Kind::interval;
}

/// Extra state for the callbacks that need it: repeating timers, JavaScript timers, and idle
/// callbacks with a timeout.
struct Schedule {
  TimePoint deadline;
  /// The period, or a JavaScript timer's delay.
  Duration delay{};
  /// Neighbours in a `delay_list`. An idle callback keeps the id of its timeout here.
  std::uint32_t previous = no_index;
  std::uint32_t next = no_index;
};

/// An id is an index and a generation, which changes when the id ends. Tasks never move. The data
/// needed to check or clear an id is stored apart from the tasks, so that it fits the CPU caches.
class CallbackTable {
 public:
  /// Each callback counts in `alive` while it is referenced.
  explicit CallbackTable(AliveCount& alive) noexcept : alive_(alive) {
    // Each table starts at a different generation, so that an id from another loop is stale here.
    static std::atomic<std::uint32_t> next{0};
    first_generation_ = next.fetch_add(0x9E3779B8, std::memory_order_relaxed);
  }

  /// The new callback starts out referenced.
  CallbackId add(TaskInit task, Site site, Kind kind) {
    const std::uint32_t index = occupy();
    TaskSlot& slot = this->task({index});
    try {
      task.fill(slot, site);
    } catch (...) {
      vacate(index);
      throw;
    }
    ++alive_;
    entries_[index] = {entries_[index].generation + 1, kind, 0, true, slot.needs_destroying()};
    return id_of(index);
  }

  /// Adds a callback and queues its id, or does neither.
  CallbackId add_to(IdQueue& ids, Heap& heap, TaskInit task, Site site, Kind kind) {
    CallbackId& id = ids.reserve(heap);
    id = add(task, site, kind);
    ids.commit();
    return id;
  }

  Schedule& add_schedule(CallbackId id) {
    std::unique_ptr<Schedules>& schedules = chunks_[id.index / chunk_size].schedules;
    if (!schedules) schedules = std::make_unique<Schedules>();
    entries_[id.index].has_schedule = true;
    return schedule(id.index) = {};
  }

  /// Ends a live id. A callback that is running is destroyed only when it returns.
  void remove(CallbackId id) noexcept {
    end(id);
    if (id.index == calling_) return;
    if (entries_[id.index].needs_destroying) task(id).destroy();
    vacate(id.index);
  }

  /// Ends a live id, and calls its callback.
  void run(CallbackId id) {
    end(id);
    const OnExit finish([&] { vacate(id.index); });
    task(id).run();
  }

  /// Calls the callback of a live id, without ending the id.
  void call(CallbackId id) {
    Task& task = this->task(id);
    calling_ = id.index;
    const OnExit finish([&] {
      calling_ = no_index;
      if (live(id)) return;
      task.destroy();
      vacate(id.index);
    });
    task.call();
  }

  /// Returns whether the setting changed.
  bool set_referenced(CallbackId id, bool referenced) noexcept {
    if (!live(id) || entries_[id.index].referenced == referenced) return false;
    entries_[id.index].referenced = referenced;
    alive_ += referenced ? 1 : -1;
    return true;
  }

  /// The live id with this index and these low bits of its generation, if there is one.
  CallbackId find(std::uint32_t index, std::uint32_t generation,
                  std::uint32_t mask) const noexcept {
    const bool matches =
        index < entries_.size() && (entries_[index].generation & mask) == generation;
    return matches ? id_of(index) : CallbackId();
  }

  bool live(CallbackId id) const noexcept {
    return id.index < entries_.size() && entries_[id.index].generation == (id.generation | 1);
  }
  CallbackId id_of(std::uint32_t index) const noexcept {
    return {index, entries_[index].generation};
  }
  Kind kind(CallbackId id) const noexcept { return entries_[id.index].kind; }
  bool referenced(CallbackId id) const noexcept { return entries_[id.index].referenced; }
  bool has_schedule(CallbackId id) const noexcept { return entries_[id.index].has_schedule; }
  /// Whether a Node 10 timer has permanently left its delay list, after being unreferenced.
  bool runs_alone(CallbackId id) const noexcept { return entries_[id.index].runs_alone; }
  void set_runs_alone(CallbackId id) noexcept { entries_[id.index].runs_alone = true; }
  /// The timer's nesting level: how many JavaScript timers deep it was set.
  std::uint8_t& nesting(CallbackId id) noexcept { return entries_[id.index].nesting; }
  TaskSlot& task(CallbackId id) const noexcept {
    return chunks_[id.index / chunk_size].tasks->slots[id.index % chunk_size];
  }
  Schedule& schedule(std::uint32_t index) const noexcept {
    return (*chunks_[index / chunk_size].schedules)[index % chunk_size];
  }

  /// `id` may be stale.
  void prefetch(CallbackId id) const noexcept {
    if (id.index >= entries_.size()) return;
    prefetch_for_write(&entries_[id.index]);
    if (chunks_[id.index / chunk_size].tasks) prefetch_for_read(&task(id));
  }

  /// Calls `visit` with each live id. `visit` may add and remove ids.
  template <class F>
  void for_each(const F& visit) const {
    for (std::uint32_t index = 0; index < entries_.size(); ++index) {
      if (live(id_of(index))) visit(id_of(index));
    }
  }

  bool has_surplus() const noexcept { return empty_chunks_ > kept_chunks; }
  /// Frees what a burst left behind.
  void trim() noexcept {
    if (!has_surplus()) return;
    // The lowest chunks are kept, and used first.
    std::ranges::sort(open_chunks_, std::greater<>());
    for (auto number = open_chunks_.begin(); has_surplus(); ++number) {
      Chunk& chunk = chunks_[*number];
      if (!chunk.tasks || chunk.used != 0) continue;
      release_pages(chunk.tasks.get(), sizeof(Tasks));
      chunk.tasks.reset();
      if (chunk.schedules) release_pages(chunk.schedules.get(), sizeof(Schedules));
      chunk.schedules.reset();
      --empty_chunks_;
    }
    while (!chunks_.back().tasks) chunks_.pop_back();
    std::erase_if(open_chunks_, [this](std::uint32_t number) { return number >= chunks_.size(); });
    // If the table grows again, its ids must not repeat those of the entries removed here.
    for (; entries_.size() > chunks_.size() * chunk_size; entries_.pop_back()) {
      if (static_cast<std::int32_t>(entries_.back().generation - first_generation_) > 0)
        first_generation_ = entries_.back().generation;
    }
    entries_.shrink_to_fit();
  }

 private:
  struct Entry {
    /// Odd while the id is live.
    std::uint32_t generation;
    Kind kind;
    std::uint8_t nesting;
    bool referenced;
    bool needs_destroying : 1;
    bool has_schedule : 1;
    bool runs_alone : 1;
  };

  static constexpr std::uint32_t chunk_size = 256;
  struct alignas(sizeof(TaskSlot)) Tasks {
    std::array<TaskSlot, chunk_size> slots;
  };
  using Schedules = std::array<Schedule, chunk_size>;
  static constexpr std::size_t kept_chunks =
      idle_reserve_bytes / (sizeof(Tasks) + sizeof(Schedules));

  struct Chunk {
    std::unique_ptr<Tasks> tasks;
    /// Allocated when a task of this chunk first needs a schedule.
    std::unique_ptr<Schedules> schedules;
    /// A bit for each task.
    std::array<std::uint64_t, chunk_size / 64> occupied{};
    std::uint32_t used = 0;
  };

  std::uint32_t occupy() {
    if (open_chunks_.empty()) grow();
    const std::uint32_t number = open_chunks_.back();
    Chunk& chunk = chunks_[number];
    if (!chunk.tasks) {
      chunk.tasks = std::make_unique_for_overwrite<Tasks>();
    } else if (chunk.used == 0) {
      --empty_chunks_;
    }
    std::uint32_t word = 0;
    while (~chunk.occupied[word] == 0) ++word;
    const auto bit = static_cast<std::uint32_t>(std::countr_one(chunk.occupied[word]));
    chunk.occupied[word] |= std::uint64_t{1} << bit;
    if (++chunk.used == chunk_size) open_chunks_.pop_back();
    return number * chunk_size + word * 64 + bit;
  }

  [[gnu::noinline]] void grow() {
    const std::size_t count = chunks_.size() + 1;
    open_chunks_.reserve(std::bit_ceil(count));
    entries_.resize(count * chunk_size, {first_generation_});
    chunks_.emplace_back();
    open_chunks_.push_back(static_cast<std::uint32_t>(count - 1));
  }

  void end(CallbackId id) noexcept {
    ++entries_[id.index].generation;
    if (referenced(id)) --alive_;
  }

  void vacate(std::uint32_t index) noexcept {
    Chunk& chunk = chunks_[index / chunk_size];
    if (chunk.used == chunk_size) open_chunks_.push_back(index / chunk_size);
    chunk.occupied[index % chunk_size / 64] &= ~(std::uint64_t{1} << index % 64);
    if (--chunk.used == 0) ++empty_chunks_;
  }

  AliveCount& alive_;
  std::vector<Entry> entries_;
  std::vector<Chunk> chunks_;
  /// The chunks that have a free slot. Its capacity is at least the number of chunks.
  std::vector<std::uint32_t> open_chunks_;
  std::uint32_t first_generation_;
  std::uint32_t calling_ = no_index;
  /// The number of chunks that are allocated but hold no task.
  std::size_t empty_chunks_ = 0;
};

}  // namespace tickloop::detail
