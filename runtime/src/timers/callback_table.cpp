#include "timers/callback_table.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

namespace tickloop::detail {
namespace {

/// Each table starts somewhere else, so that an id from another loop is stale here.
std::uint32_t spread_generation() noexcept {
  static std::atomic<std::uint32_t> next{0};
  return next.fetch_add(0x9E3779B8, std::memory_order_relaxed);
}

}  // namespace

CallbackTable::CallbackTable(AliveCount& alive) noexcept
    : alive_(alive), first_generation_(spread_generation()) {}

CallbackId CallbackTable::add(TaskInit task, Site site, Kind kind) {
  const std::uint32_t index = occupy();
  Task& slot = this->task({index});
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

CallbackId CallbackTable::add_to(IdQueue& ids, Heap& heap, TaskInit task, Site site, Kind kind) {
  CallbackId& id = ids.reserve(heap);
  id = add(task, site, kind);
  ids.commit();
  return id;
}

Schedule& CallbackTable::add_schedule(CallbackId id) {
  std::unique_ptr<Schedules>& schedules = chunks_[id.index / chunk_size].schedules;
  if (!schedules) schedules = std::make_unique<Schedules>();
  entries_[id.index].has_schedule = true;
  return schedule(id.index) = {};
}

inline std::uint32_t CallbackTable::occupy() {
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

[[gnu::noinline]] void CallbackTable::grow() {
  const std::size_t count = chunks_.size() + 1;
  open_chunks_.reserve(std::bit_ceil(count));
  entries_.resize(count * chunk_size, {first_generation_});
  chunks_.emplace_back();
  open_chunks_.push_back(static_cast<std::uint32_t>(count - 1));
}

inline void CallbackTable::end(CallbackId id) noexcept {
  ++entries_[id.index].generation;
  if (referenced(id)) --alive_;
}

inline void CallbackTable::vacate(std::uint32_t index) noexcept {
  Chunk& chunk = chunks_[index / chunk_size];
  if (chunk.used == chunk_size) open_chunks_.push_back(index / chunk_size);
  chunk.occupied[index % chunk_size / 64] &= ~(std::uint64_t{1} << index % 64);
  if (--chunk.used == 0) ++empty_chunks_;
}

void CallbackTable::remove(CallbackId id) noexcept {
  end(id);
  if (id.index == calling_) return;
  if (entries_[id.index].needs_destroying) task(id).destroy();
  vacate(id.index);
}

void CallbackTable::run(CallbackId id) {
  end(id);
  const OnExit finish([&] { vacate(id.index); });
  task(id).run();
}

void CallbackTable::call(CallbackId id) {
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

bool CallbackTable::set_referenced(CallbackId id, bool referenced) noexcept {
  if (!live(id) || entries_[id.index].referenced == referenced) return false;
  entries_[id.index].referenced = referenced;
  alive_ += referenced ? 1 : -1;
  return true;
}

void CallbackTable::trim() noexcept {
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
}

}  // namespace tickloop::detail
