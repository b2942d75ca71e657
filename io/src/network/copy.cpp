// Passes bytes from one stream to another.
#include <algorithm>

#include "network/stream_core.hpp"
#include "pool/await_at.hpp"

namespace tickloop {
namespace detail {
namespace {

/// Reads for a copy: into pipes while the bytes arrive in bulk, and otherwise into memory.
class CopyReader {
 public:
  CopyReader(const Stream& from, const Stream& to) noexcept : from_(from), to_(to) {}

  Promise<std::string> read(std::uint64_t most, const std::stop_token& stop, Site site) {
    const std::size_t room = stock_ ? std::clamp<std::size_t>(core_of(to_).limits.max_queued,
                                                              in_memory, KernelPipe::capacity)
                                    : in_memory;
    return core_of(from_).read<std::string>({.kind = Wanted::Kind::some,
                                             .size = std::min<std::uint64_t>(most, room),
                                             .pipe = stock_ ? &pipe_ : nullptr},
                                            stop, site);
  }

  /// `bytes` is the result of `read`.
  Piece take(std::string&& bytes) {
    Piece piece{std::move(bytes), std::move(pipe_)};
    if (piece.size() < KernelPipe::least_worthwhile) {
      stock_.reset();
    } else if (!stock_ && core_of(from_).is_plain_socket() && core_of(to_).is_plain_socket()) {
      stock_ = PipeStock::of_this_loop();
    }
    return piece;
  }

 private:
  static constexpr std::size_t in_memory = 65'536;

  const Stream& from_;
  const Stream& to_;
  std::shared_ptr<PipeStock> stock_;
  std::shared_ptr<KernelPipe> pipe_;
};

std::system_error early_end(const Stream& from, std::uint64_t count, std::uint64_t wanted) {
  return os_error(ENODATA, "copy from " + stream_name(from.peer()) + ": the stream ended after " +
                               std::to_string(count) + " of " + std::to_string(wanted) + " bytes");
}

/// The caller sets `*own` to this coroutine's promise before the coroutine is first resumed.
Promise<std::uint64_t> pass_on(Stream from, Stream to, CopyOptions options,
                               std::shared_ptr<PromiseState*> own, std::stop_token stop,
                               Site site) {
  CopyReader reader(from, to);
  const std::uint64_t wanted = options.bytes.value_or(UINT64_MAX);
  for (std::uint64_t count = 0;;) {
    Piece piece;
    try {
      if (count < wanted) {
        std::string bytes = co_await AwaitAt(reader.read(wanted - count, stop, site), site);
        piece = reader.take(std::move(bytes));
        if (piece.size() == 0 && options.bytes) throw early_end(from, count, wanted);
      }
    } catch (...) {
      if (!is_cancelled(stop)) to.reset();
      throw;
    }
    const std::size_t size = piece.size();
    count += size;
    const bool is_over = size == 0 || count == wanted;
    const auto add = [&](WriteQueue& queue) { queue.add(std::move(piece)); };
    if (core_of(to).send(size, add, site) && !is_over) continue;
    try {
      co_await AwaitAt(to.drain(stop, site), site);
    } catch (const std::system_error& error) {
      // A child need not read its input.
      if (error.code() == std::errc::broken_pipe && core_of(to).medium() == Medium::child)
        (*own)->mark_handled();
      throw;
    }
    if (!is_over) continue;
    if (options.end) {
      co_await AwaitAt(to.end(stop, site), site);
    }
    co_return count;
  }
}

}  // namespace
}  // namespace detail

Promise<std::uint64_t> detail::copy_with(Stream from, Stream to, const CopyOptions& options,
                                         std::stop_token stop, Site site) {
  const auto own = std::make_shared<PromiseState*>();
  Promise<std::uint64_t> copied =
      pass_on(std::move(from), std::move(to), options, own, std::move(stop), site);
  *own = &Access::state(copied);
  return copied;
}

Promise<std::uint64_t> copy(Stream from, Stream to, std::stop_token stop, Site site) {
  return detail::copy_with(std::move(from), std::move(to), {}, std::move(stop), site);
}

}  // namespace tickloop
