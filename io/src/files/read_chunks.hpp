// Reads a file through one buffer, a chunk at a time. Loop thread only.
#pragma once

#include "files/reader_slots.hpp"
#include "pool/await_at.hpp"
#include "tickloop/file_system.hpp"

namespace tickloop::detail {

/// `slot` may be null.
inline Promise<void> feed_chunks(Promise<File> opening, std::shared_ptr<ReaderSlots::Slot> slot,
                                 ChunkHandler on_chunk, std::size_t chunk_bytes,
                                 std::stop_token stop, Site site) {
  const File file = co_await AwaitAt(std::move(opening), site);
  // A pipe may be quiet for good, and must not keep files waiting.
  if (slot && file.info().type != std::filesystem::file_type::regular) slot->leave();
  for (const auto chunk = std::make_shared<std::string>();;) {
    *chunk = co_await AwaitAt(file.read(chunk_bytes, std::move(*chunk), stop, site), site);
    if (slot) slot->note_progress();
    if (chunk->empty()) co_return;
    co_await AwaitAt(on_chunk(chunk), site);
  }
}

}  // namespace tickloop::detail
