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

/// Its write owns it. It answers with `StreamCore::refill` or `StreamCore::fail`.
class Feed {
 public:
  virtual ~Feed() = default;

  /// Its write is first, and has sent all that it had. The answer comes later.
  virtual void want_piece() noexcept = 0;
  /// The same for a teardown, in which no task runs. It may block, and answers within the call.
  virtual void want_piece_now() noexcept = 0;

  bool has_more = true;
  /// How many bytes it has supplied, which is the result of the write.
  std::uint64_t count = 0;
  /// Why it could not go on, or null.
  std::exception_ptr failure;
};

}  // namespace tickloop::detail
