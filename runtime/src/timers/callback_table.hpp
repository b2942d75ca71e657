// The callbacks that have an id: timers, immediates and their kin. Loop thread only.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "tickloop/detail/task.hpp"
#include "tickloop/options.hpp"

namespace tickloop::detail {

inline constexpr std::uint32_t no_index = std::numeric_limits<std::uint32_t>::max();

enum class Kind : std::uint8_t {
  unused,
  // Those that wait for a deadline.
  native,
  arrival,  ///< A message of a simulated network.
  every_skipping,
  every_catching_up,
  timeout,
  interval,
  // The rest.
  delay_list,  ///< No callback: the head of Node's list of the timers with one delay.
  immediate,
};

struct Callback {
  Task task;
  TimePoint deadline;
  /// The period, or a JavaScript timer's delay.
  Duration delay;
  /// Neighbours in a `delay_list`. `next` also chains the unused entries.
  std::uint32_t previous;
  std::uint32_t next;
  Kind kind = Kind::unused;
  bool referenced;
  /// How many JavaScript timers deep this one was set.
  std::uint8_t nesting;
};

/// Entries never move. An id is an index and a generation, which changes when the id ends.
class CallbackTable {
 public:
  CallbackTable() noexcept;

  CallbackId add(TaskInit task, Site site, Kind kind, bool referenced);

  [[nodiscard]] bool live(CallbackId id) const noexcept {
    return id.index < generations_.size() && generations_[id.index] == id.generation &&
           id.generation % 2 == 1;
  }
  Callback& operator[](std::uint32_t index) const noexcept {
    return (*chunks_[index / chunk_size].entries)[index % chunk_size];
  }
  [[nodiscard]] CallbackId id_of(std::uint32_t index) const noexcept {
    return {index, generations_[index]};
  }

  /// Ends a live id. If its callback is running, that is destroyed when it returns.
  void remove(CallbackId id) noexcept;
  /// Ends a live id, and calls its callback.
  void run(CallbackId id);
  /// Calls the callback of a live id, and keeps it.
  void call(CallbackId id);

  void set_referenced(CallbackId id, bool referenced) noexcept;
  [[nodiscard]] std::size_t referenced() const noexcept { return referenced_; }
  [[nodiscard]] bool empty() const noexcept { return used_ == 0; }

  /// `visit` is given each live id, and may remove it.
  template <class F>
  void for_each(const F& visit) const {
    for (std::uint32_t index = 0; index < generations_.size() && used_ != 0; ++index) {
      if (generations_[index] % 2 == 1) visit(id_of(index));
    }
  }

  /// Trimming restarts the scan, so it waits until there is as much to free as to pass over.
  [[nodiscard]] bool has_surplus() const noexcept {
    return empty_chunks_ > kept_chunks && empty_chunks_ * chunk_size >= used_;
  }
  /// Frees what a burst left behind.
  void trim() noexcept;

 private:
  static constexpr std::uint32_t chunk_size = 256;
  using Entries = std::array<Callback, chunk_size>;

  static constexpr std::size_t kept_chunks = idle_reserve_bytes / sizeof(Entries);

  struct Chunk {
    std::unique_ptr<Entries> entries;
    std::uint32_t used = 0;
  };

  std::uint32_t vacant_index();
  void end(CallbackId id) noexcept;
  void vacate(std::uint32_t index) noexcept;

  std::vector<Chunk> chunks_;
  /// Odd while the id is live. Apart from the entries, so that checking an id is rarely a cache
  /// miss.
  std::vector<std::uint32_t> generations_;
  std::uint32_t first_generation_;
  /// Unused entries below `scan_` are chained from `unused_`; those from it on are found in turn.
  std::uint32_t scan_ = 0;
  std::uint32_t unused_ = no_index;
  std::uint32_t calling_ = no_index;
  std::size_t used_ = 0;
  std::size_t referenced_ = 0;
  std::size_t empty_chunks_ = 0;
};

}  // namespace tickloop::detail
