// A fingerprint of the events of a simulated run. It is not cryptographic.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "tickloop/random.hpp"

namespace tickloop::detail {

class Digest {
 public:
  void add(std::uint64_t word) noexcept { value_ = Random(value_ ^ word).next(); }

  void add(std::string_view bytes) noexcept {
    add(bytes.size());
    for (std::size_t start = 0; start < bytes.size(); start += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + start, std::min<std::size_t>(8, bytes.size() - start));
      add(word);
    }
  }

  [[nodiscard]] std::uint64_t value() const noexcept { return value_; }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace tickloop::detail
