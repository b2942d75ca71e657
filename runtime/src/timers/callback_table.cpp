#include "timers/callback_table.hpp"

#include <atomic>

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
  const std::uint32_t index = vacant_index();
  Callback& entry = (*this)[index];
  entry.kind = kind;
  entry.referenced = referenced;
  entry.previous = entry.next = no_index;
  ++used_;
  if (chunks_[index / chunk_size].used++ == 0) --empty_chunks_;
  try {
    task.fill(entry.task, site);
  } catch (...) {
    vacate(index);
    throw;
  }
  referenced_ += referenced ? 1 : 0;
  return {index, ++generations_[index]};
}

std::uint32_t CallbackTable::vacant_index() {
  if (unused_ != no_index) return std::exchange(unused_, (*this)[unused_].next);
  for (;; ++scan_) {
    if (scan_ == generations_.size()) {
      chunks_.resize(scan_ / chunk_size + 1);
      generations_.resize(scan_ + chunk_size, first_generation_);
    }
    if (Chunk& chunk = chunks_[scan_ / chunk_size]; !chunk.entries) {
      chunk.entries = std::make_unique_for_overwrite<Entries>();
      ++empty_chunks_;
    }
    if ((*this)[scan_].kind == Kind::unused) return scan_++;
  }
}

void CallbackTable::end(CallbackId id) noexcept {
  ++generations_[id.index];
  referenced_ -= (*this)[id.index].referenced ? 1 : 0;
}

void CallbackTable::vacate(std::uint32_t index) noexcept {
  Callback& entry = (*this)[index];
  entry.kind = Kind::unused;
  if (--chunks_[index / chunk_size].used == 0) ++empty_chunks_;
  if (--used_ == 0) {
    // The next burst fills the table in order, not in the order that this one left it.
    scan_ = 0;
    unused_ = no_index;
  } else if (index < scan_) {
    entry.next = std::exchange(unused_, index);
  }
}

void CallbackTable::remove(CallbackId id) noexcept {
  end(id);
  if (id.index == calling_) return;
  (*this)[id.index].task.destroy();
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
  if (!live(id) || std::exchange((*this)[id.index].referenced, referenced) == referenced) return;
  referenced_ = referenced ? referenced_ + 1 : referenced_ - 1;
}

void CallbackTable::trim() noexcept {
  if (!has_surplus()) return;
  for (auto chunk = chunks_.rbegin(); empty_chunks_ > kept_chunks; ++chunk) {
    if (!chunk->entries || chunk->used != 0) continue;
    release_pages(chunk->entries.get(), sizeof(Entries));
    chunk->entries.reset();
    --empty_chunks_;
  }
  scan_ = 0;
  unused_ = no_index;
}

}  // namespace tickloop::detail
