// Decompresses gzip no faster than it is read. libcurl's own decoders cannot be stopped in the
// middle of a packet, which may expand to gigabytes.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <span>
#include <string_view>

#include "tickloop/transport.hpp"

namespace tickloop::detail {

class Gunzip {
 public:
  Gunzip() {
    constexpr int with_gzip_header = 16;
    if (inflateInit2(&state_, MAX_WBITS + with_gzip_header) != Z_OK) throw std::bad_alloc();
  }
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&state_); }

  /// Removes the consumed input from `packed`. Returns no bytes only if more input is needed, or if
  /// the data is corrupt.
  Transfer unpack(std::string_view& packed, std::span<char> room) noexcept {
    constexpr std::size_t most_at_once = 256 << 10;
    const auto size = static_cast<uInt>(std::min(room.size(), most_at_once));
    state_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
    state_.avail_in = static_cast<uInt>(packed.size());
    state_.next_out = reinterpret_cast<Bytef*>(room.data());
    state_.avail_out = size;
    int result = inflate(&state_, Z_NO_FLUSH);
    // Several members may follow each other.
    while (result == Z_STREAM_END && inflateReset(&state_) == Z_OK && state_.avail_out == size)
      result = inflate(&state_, Z_NO_FLUSH);
    packed.remove_prefix(packed.size() - state_.avail_in);
    // Return the bytes first: zlib repeats any error at the next call.
    if (state_.avail_out != size) return {size - state_.avail_out};
    return {.error = result == Z_OK || result == Z_BUF_ERROR ? 0 : EPROTO};
  }

  bool is_inside_a_member() const noexcept { return state_.total_in != 0; }

 private:
  z_stream state_{};
};

}  // namespace tickloop::detail
