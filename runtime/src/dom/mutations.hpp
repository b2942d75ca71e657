// A loop's mutation observers that have records. Loop thread only.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace tickloop::detail {

struct Observer;

struct Mutations {
  /// By order of creation.
  using Observers = std::map<std::uint64_t, std::weak_ptr<Observer>>;

  /// The delivery microtask is queued while this is not empty.
  Observers notified;
  std::uint64_t observers_made = 0;
};

}  // namespace tickloop::detail
