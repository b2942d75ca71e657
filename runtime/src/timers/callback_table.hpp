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
/// takes to check or clear an id is one word, kept apart from the rest, so that the words of a
/// million timers fit the processor's caches.
class CallbackTable {
 public:
  /// Each callback counts in `alive` while it is referenced.
  explicit CallbackTable(AliveCount& alive) noexcept;

  CallbackId add(TaskInit task, Site site, Kind kind, bool referenced);

  /// Adds a referenced callback, and queues its id; or does neither.
  CallbackId add_to(IdQueue& ids, Heap& heap, TaskInit task, Site site, Kind kind) {
    CallbackId& id = ids.reserve(heap);
    id = add(task, site, kind, true);
    ids.commit();
    return id;
  }

  [[nodiscard]] bool live(CallbackId id) const noexcept {
    return id.index < size_ && (tags_[id.index] | plain_bit) == (id.generation | both_bits);
  }

  [[nodiscard]] Kind kind(CallbackId id) const noexcept { return traits_[id.index].kind; }
  [[nodiscard]] bool referenced(CallbackId id) const noexcept {
    return traits_[id.index].referenced;
  }
  [[nodiscard]] CallbackId id_of(std::uint32_t index) const noexcept {
    return {index, tags_[index] | both_bits};
  }
  [[nodiscard]] Task& task(CallbackId id) const noexcept { return task_at(id.index); }

  /// How many JavaScript timers deep this one was set, up to 7.
  [[nodiscard]] std::uint8_t nesting(CallbackId id) const noexcept {
    return traits_[id.index].nesting;
  }
  void set_nesting(CallbackId id, std::uint8_t depth) noexcept {
    traits_[id.index].nesting = depth & 7U;
  }

  Schedule& add_schedule(CallbackId id);
  [[nodiscard]] bool has_schedule(CallbackId id) const noexcept {
    return traits_[id.index].has_schedule;
  }
  [[nodiscard]] Schedule& schedule(std::uint32_t index) const noexcept {
    return (*chunks_[index / chunk_size].schedules)[index % chunk_size];
  }

  /// `id` may be stale.
  void prefetch(CallbackId id) const noexcept {
    prefetch_for_write(&tags_[id.index]);
    prefetch_for_read(&traits_[id.index]);
    if (chunks_[id.index / chunk_size].tasks) prefetch_for_read(&task(id));
  }

  /// Ends a live id. If its callback is running, that is destroyed when it returns.
  void remove(CallbackId id) noexcept;
  /// The same for the commonest case, a referenced timer with no schedule and nothing to destroy.
  /// It may refuse even that. It calls nothing, so that its cache miss overlaps the caller's next.
  bool remove_quickly(CallbackId id) noexcept {
    const bool plain = id.index < size_ && tags_[id.index] == (id.generation | both_bits);
    if (!plain || vacancy_count_ == vacancies_.size()) return false;
    tags_[id.index] = ended(id);
    --alive_;
    vacancies_[vacancy_count_++] = id.index;
    return true;
  }
  /// Ends a live id, and calls its callback.
  void run(CallbackId id);
  /// Calls the callback of a live id, and keeps it.
  void call(CallbackId id);

  /// Says whether that changed anything.
  bool set_referenced(CallbackId id, bool referenced) noexcept;

  /// `visit` is given each live id, and may add and remove ids.
  template <class F>
  void for_each(const F& visit) const {
    for (std::uint32_t index = 0; index < size_; ++index) {
      if (live(id_of(index))) visit(id_of(index));
    }
  }

  [[nodiscard]] bool has_surplus() const noexcept { return empty_chunks_ > kept_chunks; }
  /// Frees what a burst left behind.
  void trim() noexcept;

 private:
  // A tag is a generation above these bits. An id has both set. "Plain" is for `remove_quickly`.
  static constexpr std::uint32_t live_bit = 1;
  static constexpr std::uint32_t plain_bit = 2;
  static constexpr std::uint32_t both_bits = live_bit | plain_bit;

  static constexpr std::uint32_t ended(CallbackId id) noexcept {
    return (id.generation | both_bits) + 1;
  }

  struct Traits {
    Kind kind;
    bool referenced : 1;
    bool needs_destroying : 1;
    bool has_schedule : 1;
    std::uint8_t nesting : 3;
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

  [[nodiscard]] Task& task_at(std::uint32_t index) const noexcept {
    return chunks_[index / chunk_size].tasks->slots[index % chunk_size];
  }
  std::uint32_t occupy();
  void refill_vacancies();
  void grow();
  void end(CallbackId id) noexcept;
  void vacate(std::uint32_t index) noexcept;
  void return_vacancies() noexcept;

  AliveCount& alive_;
  /// The size of `tags_`, which would cost a clear three more instructions to work out.
  std::size_t size_ = 0;
  std::vector<std::uint32_t> tags_;
  std::vector<Traits> traits_;
  std::vector<Chunk> chunks_;
  /// The chunks that have a vacancy. Its capacity is at least the number of chunks.
  std::vector<std::uint32_t> open_chunks_;
  std::uint32_t first_generation_;
  std::uint32_t calling_ = no_index;
  /// Chunks that have memory and no task.
  std::size_t empty_chunks_ = 0;
  /// Free indices that their chunks count as occupied. Chunks are told in batches, because the
  /// fewer instructions a clear takes, the more of its cache misses overlap.
  std::size_t vacancy_count_ = 0;
  std::array<std::uint32_t, 128> vacancies_{};
};

}  // namespace tickloop::detail
