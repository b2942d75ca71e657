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

CallbackTable::CallbackTable() noexcept : first_generation_(spread_generation()) {}

CallbackId CallbackTable::add(TaskInit task, Site site, Kind kind, bool referenced) {
  const std::uint32_t index = occupy();
  Callback& callback = (*this)[index];
  try {
    task.fill(callback.task, site);
  } catch (...) {
    vacate(index);
    throw;
  }
  callback.previous = callback.next = no_index;
  referenced_ += referenced ? 1 : 0;
  Tag& tag = tags_[index];
  tag = {tag.generation + 1, kind, referenced, callback.task.needs_destroying()};
  return {index, tag.generation};
}

inline std::uint32_t CallbackTable::occupy() {
  if (open_chunks_.empty()) [[unlikely]]
    grow();
  const std::uint32_t number = open_chunks_.back();
  Chunk& chunk = chunks_[number];
  if (!chunk.callbacks) [[unlikely]] {
    chunk.callbacks = std::make_unique_for_overwrite<Callbacks>();
  } else if (chunk.used == 0) {
    --empty_chunks_;
  }
  if (++chunk.used == chunk_size) open_chunks_.pop_back();
  std::uint32_t word = 0;
  while (~chunk.occupied[word] == 0) ++word;
  const auto bit = static_cast<std::uint32_t>(std::countr_one(chunk.occupied[word]));
  chunk.occupied[word] |= std::uint64_t{1} << bit;
  return number * chunk_size + word * 64 + bit;
}

void CallbackTable::grow() {
  const std::size_t count = chunks_.size() + 1;
  open_chunks_.reserve(std::bit_ceil(count));
  tags_.resize(count * chunk_size, {.generation = first_generation_});
  chunks_.emplace_back();
  open_chunks_.push_back(static_cast<std::uint32_t>(count - 1));
}

inline void CallbackTable::end(CallbackId id) noexcept {
  Tag& tag = tags_[id.index];
  ++tag.generation;
  referenced_ -= tag.referenced ? 1 : 0;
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
  if (tags_[id.index].needs_destroying) (*this)[id.index].task.destroy();
  vacate(id.index);
}

void CallbackTable::run(CallbackId id) {
  end(id);
  const OnExit finish([&] { vacate(id.index); });
  (*this)[id.index].task.run();
}

void CallbackTable::call(CallbackId id) {
  Task& task = (*this)[id.index].task;
  calling_ = id.index;
  const OnExit finish([&] {
    calling_ = no_index;
    if (live(id)) return;
    task.destroy();
    vacate(id.index);
  });
  task.call();
}

void CallbackTable::set_referenced(CallbackId id, bool referenced) noexcept {
  if (!live(id) || std::exchange(tags_[id.index].referenced, referenced) == referenced) return;
  referenced_ = referenced ? referenced_ + 1 : referenced_ - 1;
}

void CallbackTable::trim() noexcept {
  if (!has_surplus()) return;
  // The lowest chunks are kept, and used first.
  std::ranges::sort(open_chunks_, std::greater<>());
  for (auto number = open_chunks_.begin(); has_surplus(); ++number) {
    Chunk& chunk = chunks_[*number];
    if (!chunk.callbacks || chunk.used != 0) continue;
    release_pages(chunk.callbacks.get(), sizeof(Callbacks));
    chunk.callbacks.reset();
    --empty_chunks_;
  }
}

}  // namespace tickloop::detail
