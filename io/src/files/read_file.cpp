// Reads a whole file.
#include <algorithm>

#include "files/path_jobs.hpp"
#include "pool/await_at.hpp"

namespace tickloop::detail {
namespace {

Promise<std::string> read_to_end(Stream stream, std::size_t max_bytes, std::string what,
                                 std::stop_token stop, Site site) {
  while (true) {
    AwaitAt more(stream.read_more(stop, site), site);
    if (const std::size_t count = co_await more; count == 0)
      co_return std::string(stream.buffered());
    if (stream.buffered().size() > max_bytes) throw too_large(what, max_bytes);
  }
}

}  // namespace

void ReadFile::work() {
  OpenFile file = open_file(reachable_path(), O_RDONLY);
  if (file.is_stream) {
    stream_ = std::move(file);
    return;
  }
  const int descriptor = file.descriptor.get();
  const std::size_t stated_size =
      file.info.type == std::filesystem::file_type::regular ? file.info.size : 0;
  if (stated_size > max_bytes_) throw too_large(describe(), max_bytes_);

  // The stated size is only a hint: files grow, and those under /proc state 0.
  std::string text(stated_size == 0 ? 0 : stated_size + 1, '\0');
  std::size_t size = 0;
  while (true) {
    if (size == text.size())
      text.resize(std::min(std::max(2 * size, std::size_t{65'536}) - 1, max_bytes_) + 1);
    const std::size_t room = std::min(text.size() - size, largest_transfer);
    const std::size_t count = transfer([&] { return read(descriptor, &text[size], room); });
    size += count;
    if (size > max_bytes_) throw too_large(describe(), max_bytes_);
    // A short read that ends at the stated size has met the end, which saves the call that says so.
    if (count == 0 || (count < room && size == stated_size)) break;
  }
  text.resize(size);
  if (size != stated_size) text.shrink_to_fit();
  result_ = std::move(text);
}

Promise<std::string> ReadFile::read_stream() {
  return spawn([this] { return stream_of(io_, std::move(stream_), site()); }, site())
      .then(
          [max_bytes = max_bytes_, what = describe(), stop = stop_,
           origin = site()](Stream stream) {
            return read_to_end(std::move(stream), max_bytes, what, stop, origin);
          },
          site());
}

void ReadFile::settle(const std::exception_ptr& reason) {
  if (reason || !found_stream()) return PathJob::settle(reason);
  const EnteredOwner callers(*owner());
  hand_over_to(read_stream());
}

void ReadFileThen::settle(const std::exception_ptr& reason) {
  const Callback callback = std::exchange(callback_, nullptr);
  if (!reason && found_stream()) {
    const EnteredOwner unowned(loop_owner());
    settled(read_stream(), site()).then(callback, site());
    return;
  }
  if (!cancelled()) {
    leave_queues();  // The callback may write to this path, and exit.
    callback({std::move(result_), reason});
    return;
  }
  // A cancellation comes from inside another call, which must not run the user's code.
  auto report = [callback, reason] { callback({std::nullopt, reason}); };
  this_context().add_tick(*new CallableMicrotask<decltype(report)>(site(), std::move(report)));
}

}  // namespace tickloop::detail
