// The callbacks that have an id: timers, immediates and their kin. Loop thread only.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "tickloop/detail/block_queue.hpp"
#include "tickloop/detail/task.hpp"
#include "tickloop/options.hpp"

namespace tickloop::detail {

inline constexpr std::uint32_t no_index = std::numeric_limits<std::uint32_t>::max();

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

constexpr bool is_timer(Kind kind) noexcept { return kind < Kind::delay_list; }
constexpr bool is_javascript_timer(Kind kind) noexcept {
  return kind == Kind::timeout || kind == Kind::interval;
}

struct Callback {
  Task task;
  TimePoint deadline;
  /// The period, or a JavaScript timer's delay.
  Duration delay;
  /// Neighbours in a `delay_list`. An idle callback keeps the id of its timeout here.
  std::uint32_t previous;
  std::uint32_t next;
  /// How many JavaScript timers deep this one was set.
  std::uint8_t nesting;
};

/// An id is an index and a generation, which changes when the id ends. Callbacks never move. What
/// it takes to check or clear an id is kept apart from them, so that among a million timers that
/// costs one cache miss.
class CallbackTable {
 public:
  CallbackTable() noexcept;

  CallbackId add(TaskInit task, Site site, Kind kind, bool referenced);

  /// Adds a referenced callback, and queues its id; or does neither.
  CallbackId add_to(IdQueue& ids, Heap& heap, TaskInit task, Site site, Kind kind) {
    CallbackId& id = ids.reserve(heap);
    id = add(task, site, kind, true);
    ids.commit();
    return id;
  }

  [[nodiscard]] bool live(CallbackId id) const noexcept {
    return id.index < tags_.size() && tags_[id.index].generation == id.generation &&
           id.generation % 2 == 1;
  }
  [[nodiscard]] Kind kind(CallbackId id) const noexcept { return tags_[id.index].kind; }
  [[nodiscard]] bool referenced(CallbackId id) const noexcept { return tags_[id.index].referenced; }
  [[nodiscard]] CallbackId id_of(std::uint32_t index) const noexcept {
    return {index, tags_[index].generation};
  }
  Callback& operator[](std::uint32_t index) const noexcept {
    return (*chunks_[index / chunk_size].callbacks)[index % chunk_size];
  }

  /// `id` may be stale.
  void prefetch(CallbackId id) const noexcept {
    __builtin_prefetch(&tags_[id.index]);
    if (const auto& callbacks = chunks_[id.index / chunk_size].callbacks) {
      __builtin_prefetch(&(*callbacks)[id.index % chunk_size].task);
      __builtin_prefetch(&(*callbacks)[id.index % chunk_size].deadline);
    }
  }

  /// Ends a live id. If its callback is running, that is destroyed when it returns.
  void remove(CallbackId id) noexcept;
  /// Ends a live id, and calls its callback.
  void run(CallbackId id);
  /// Calls the callback of a live id, and keeps it.
  void call(CallbackId id);

  void set_referenced(CallbackId id, bool referenced) noexcept;
  [[nodiscard]] bool any_referenced() const noexcept { return referenced_ != 0; }

  /// `visit` is given each live id, and may add and remove ids.
  template <class F>
  void for_each(const F& visit) const {
    for (std::uint32_t index = 0; index < tags_.size(); ++index) {
      if (live(id_of(index))) visit(id_of(index));
    }
  }

  [[nodiscard]] bool has_surplus() const noexcept { return empty_chunks_ > kept_chunks; }
  /// Frees what a burst left behind.
  void trim() noexcept;

 private:
  static constexpr std::uint32_t chunk_size = 256;
  using Callbacks = std::array<Callback, chunk_size>;
  static constexpr std::size_t kept_chunks = idle_reserve_bytes / sizeof(Callbacks);

  struct Tag {
    /// Odd while the id is live.
    std::uint32_t generation;
    Kind kind;
    bool referenced;
    bool needs_destroying;
  };

  struct Chunk {
    std::unique_ptr<Callbacks> callbacks;
    /// A bit for each callback.
    std::array<std::uint64_t, chunk_size / 64> occupied{};
    std::uint32_t used = 0;
  };

  std::uint32_t occupy();
  void grow();
  void end(CallbackId id) noexcept;
  void vacate(std::uint32_t index) noexcept;

  std::vector<Tag> tags_;
  std::vector<Chunk> chunks_;
  /// The chunks that have a vacancy. Its capacity is at least the number of chunks.
  std::vector<std::uint32_t> open_chunks_;
  std::uint32_t first_generation_;
  std::uint32_t calling_ = no_index;
  std::size_t referenced_ = 0;
  /// Those that are allocated.
  std::size_t empty_chunks_ = 0;
};

}  // namespace tickloop::detail
