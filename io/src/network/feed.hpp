// The source of a write whose bytes come piece by piece. Loop thread only.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>

#include "network/kernel_pipe.hpp"

namespace tickloop::detail {

/// Bytes in memory, or else in a pipe.
struct Piece {
  std::size_t size() const noexcept { return pipe ? pipe->size() : bytes.size(); }

  std::string bytes;
  std::shared_ptr<KernelPipe> pipe;
};

/// Owned by its write. Answers each request with `StreamCore::refill` or `StreamCore::fail`.
class Feed {
 public:
  virtual ~Feed() = default;

  /// Called when the write is first in the queue and has sent all its bytes. Answers later.
  virtual void want_piece() noexcept = 0;
  /// Like `want_piece`, for a teardown, when no task runs. May block, and answers within the call.
  virtual void want_piece_now() noexcept = 0;

  bool has_more = true;
  /// How many bytes the feed has supplied, which is the result of the write.
  std::uint64_t count = 0;
  /// The error that stopped the feed, or null.
  std::exception_ptr failure;
};

}  // namespace tickloop::detail
