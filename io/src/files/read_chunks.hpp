// Reads a file through one buffer, a chunk at a time. Loop thread only.
#pragma once

#include "files/reader_slots.hpp"
#include "pool/await_at.hpp"
#include "tickloop/file_system.hpp"

namespace tickloop::detail {

/// Lets a waiting overwrite proceed once a single call of the chunk handler has blocked it for a
/// whole second, since the handler may be waiting for that overwrite.
class StallWatch {
 public:
  StallWatch(Turnstile::Entry& place, Site site) : place_(place), site_(site) { look(); }
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch() { clear_timer(timer_); }

 private:
  void look() {
    if (std::exchange(held_up_, place_.holds_up_another()) && held_up_) return place_.leave();
    timer_ = run_as_io_at(later(loop_time(), 1s), TaskInit([this] { look(); }), site_);
  }

  Turnstile::Entry& place_;
  Site site_;
  bool held_up_ = false;
  TimerId timer_;
};

/// `opening` must be the last operation to have entered `order`. `slot` may be null.
inline Promise<void> feed_chunks(Promise<File> opening, std::shared_ptr<Turnstile> order,
                                 std::shared_ptr<ReaderSlots::Slot> slot, ChunkHandler on_chunk,
                                 std::size_t chunk_bytes, std::stop_token stop, Site site) {
  ReadTurn turn(std::move(order), Use::long_read);
  const File file = co_await AwaitAt(std::move(opening), site);
  const std::uint64_t size = file.info().size;
  // A pipe may stay silent forever, and must not keep other file operations waiting.
  if (file.info().type != std::filesystem::file_type::regular) {
    if (slot) slot->leave();
    turn.place.leave();
  }
  const auto chunk = std::make_shared<std::string>();
  // What is appended after the call is not read.
  for (std::uint64_t done = 0; done < size; done += chunk->size()) {
    *chunk = co_await AwaitAt(
        file.read(std::min<std::uint64_t>(chunk_bytes, size - done), std::move(*chunk), stop, site),
        site);
    if (slot) slot->note_progress();
    if (chunk->empty()) co_return;
    const bool held_up_before = turn.place.holds_up_another();
    Promise<void> handled = on_chunk(chunk);
    // Do not block an operation that the handler itself has just started.
    if (!held_up_before && turn.place.holds_up_another()) turn.place.leave();
    const StallWatch watch(turn.place, site);
    co_await AwaitAt(std::move(handled), site);
  }
}

inline Promise<void> refuse_empty_chunks(Site site) {
  return bad_argument<void>("ChunkOptions::chunk_bytes must be at least 1", site);
}

}  // namespace tickloop::detail
