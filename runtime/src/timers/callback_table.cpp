#include "timers/callback_table.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>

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

CallbackId CallbackTable::add(TaskInit task, Site site, Kind kind, bool referenced) {
  const std::uint32_t index = occupy();
  Task& slot = task_at(index);
  try {
    task.fill(slot, site);
  } catch (...) {
    vacate(index);
    throw;
  }
  if (referenced) ++alive_;
  const bool needs_destroying = slot.needs_destroying();
  traits_[index] = {kind, referenced, needs_destroying};
  tags_[index] |= is_timer(kind) && referenced && !needs_destroying ? both_bits : live_bit;
  return id_of(index);
}

Schedule& CallbackTable::add_schedule(CallbackId id) {
  std::unique_ptr<Schedules>& schedules = chunks_[id.index / chunk_size].schedules;
  if (!schedules) schedules = std::make_unique<Schedules>();
  tags_[id.index] &= ~plain_bit;
  traits_[id.index].has_schedule = true;
  return schedule(id.index) = {};
}

inline std::uint32_t CallbackTable::occupy() {
  if (vacancy_count_ == 0) [[unlikely]]
    refill_vacancies();
  return vacancies_[--vacancy_count_];
}

// Takes the free slots among 64 adjacent ones, so that callbacks which are added in a row lie in a
// row.
[[gnu::noinline]] void CallbackTable::refill_vacancies() {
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
  std::uint64_t free = ~std::exchange(chunk.occupied[word], ~std::uint64_t{0});
  const auto count = static_cast<std::uint32_t>(std::popcount(free));
  for (std::uint32_t place = count; free != 0; free &= free - 1) {
    const std::uint32_t index =
        number * chunk_size + word * 64 + static_cast<std::uint32_t>(std::countr_zero(free));
    vacancies_[--place] = index;
    prefetch_for_write(&chunk.tasks->slots[index % chunk_size]);
    prefetch_for_write(&tags_[index]);
  }
  vacancy_count_ = count;
  chunk.used += count;
  if (chunk.used == chunk_size) open_chunks_.pop_back();
}

void CallbackTable::grow() {
  const std::size_t count = chunks_.size() + 1;
  open_chunks_.reserve(std::bit_ceil(count));
  tags_.resize(count * chunk_size, first_generation_);
  traits_.resize(count * chunk_size);
  chunks_.emplace_back();
  size_ = count * chunk_size;
  open_chunks_.push_back(static_cast<std::uint32_t>(count - 1));
}

inline void CallbackTable::end(CallbackId id) noexcept {
  tags_[id.index] = ended(id);
  if (referenced(id)) --alive_;
}

inline void CallbackTable::vacate(std::uint32_t index) noexcept {
  if (vacancy_count_ == vacancies_.size()) [[unlikely]]
    return_vacancies();
  vacancies_[vacancy_count_++] = index;
}

[[gnu::noinline]] void CallbackTable::return_vacancies() noexcept {
  for (const std::uint32_t index : std::span(vacancies_).first(std::exchange(vacancy_count_, 0))) {
    Chunk& chunk = chunks_[index / chunk_size];
    if (chunk.used == chunk_size) open_chunks_.push_back(index / chunk_size);
    chunk.occupied[index % chunk_size / 64] &= ~(std::uint64_t{1} << index % 64);
    if (--chunk.used == 0) ++empty_chunks_;
  }
}

void CallbackTable::remove(CallbackId id) noexcept {
  end(id);
  if (id.index == calling_) return;
  if (traits_[id.index].needs_destroying) task(id).destroy();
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
  if (!live(id) || traits_[id.index].referenced == referenced) return false;
  tags_[id.index] &= ~plain_bit;
  traits_[id.index].referenced = referenced;
  alive_ += referenced ? 1 : -1;
  return true;
}

void CallbackTable::trim() noexcept {
  return_vacancies();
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
