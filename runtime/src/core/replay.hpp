// What makes a simulated run repeat from its seed, and shows that it has. Loop thread only.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "tickloop/random.hpp"

namespace tickloop::detail {

/// A fingerprint of the events of a run. It is not cryptographic.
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

  std::uint64_t value() const noexcept { return value_; }

 private:
  std::uint64_t value_ = 0;
};

struct Replay {
  explicit Replay(std::uint64_t seed) noexcept : random(seed), scheduler_random(~seed) {}

  /// Users and the loop draw from separate generators, so that neither shifts the other's numbers.
  Random random;
  Random scheduler_random;
  Digest digest;
  /// Where the latest callback was scheduled.
  Site last_site;
};

}  // namespace tickloop::detail
