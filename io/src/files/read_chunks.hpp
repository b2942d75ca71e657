// Reads a file through one buffer, a chunk at a time. Loop thread only.
#pragma once

#include <memory>

#include "files/reader_slots.hpp"
#include "tickloop/file_system.hpp"

namespace tickloop::detail {

/// `slot` may be null.
Promise<void> feed_chunks(Promise<File> opening, std::shared_ptr<ReaderSlots::Slot> slot,
                          ChunkHandler on_chunk, std::size_t chunk_bytes, std::stop_token stop,
                          Site site);

}  // namespace tickloop::detail
