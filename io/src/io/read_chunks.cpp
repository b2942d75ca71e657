// Reads a file through one buffer, a chunk at a time.
#include "files/path_jobs.hpp"
#include "pool/await_at.hpp"
#include "tickloop/io.hpp"

namespace tickloop::detail {

Promise<void> feed_chunks(std::shared_ptr<IoCore> io, std::filesystem::path path,
                          std::function<Promise<void>(std::shared_ptr<const std::string>)> on_chunk,
                          std::size_t chunk_bytes, std::stop_token stop, Site site) {
  const auto slot = std::make_shared<ReaderSlots::Slot>(FileQueues::of_this_loop().reader_slots);
  AwaitAt opened(start_on_path<OpenForReading>(*io, stop, site, std::move(path), io, slot), site);
  const File file = co_await opened;
  // A pipe may be quiet for good, and must not keep files waiting.
  if (file.info().type != std::filesystem::file_type::regular) slot->leave();
  for (const auto chunk = std::make_shared<std::string>();;) {
    AwaitAt read(file.read(chunk_bytes, std::move(*chunk), stop, site), site);
    *chunk = co_await read;
    slot->note_progress();
    if (chunk->empty()) co_return;
    AwaitAt handled(on_chunk(chunk), site);
    co_await handled;
  }
}

}  // namespace tickloop::detail
