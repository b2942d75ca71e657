// Random faults, chosen from the seed. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "tickloop/simulated_network.hpp"

namespace tickloop {

struct FaultOptions {
  /// Every fault begins and ends within this long.
  Duration length = std::chrono::seconds(10);
  /// The longest that a fault lasts.
  Duration longest = std::chrono::seconds(2);
  /// The hosts that may crash, pause or have disk faults. By default, all that have been started.
  std::vector<std::string> hosts{};
  /// How many of them may be down or paused at once.
  std::size_t most_down = 1;

  // The maximum number of each kind of fault. The seed picks a number from 0 to the maximum.

  /// Each ends with a restart.
  std::size_t crashes = 3;
  std::size_t pauses = 1;
  /// Of the link between two hosts, one way or both.
  std::size_t partitions = 2;
  /// The link loses a tenth of its packets, and delays the others by 50 to 500 ms.
  std::size_t slow_links = 1;
  /// The disk is full or slow, or fails a fifth of its operations.
  std::size_t disk_faults = 0;
};

/// Schedules random faults for the hosts that exist now. Fulfils after `length`, when every fault
/// has ended. If a seed of `for_each_seed` fails, its message lists the faults. Rejects with
/// `std::invalid_argument` for a bad setting.
Promise<void> inject_faults(SimulatedNetwork& network, const FaultOptions& options = {},
                            Site site = Site::current());

}  // namespace tickloop
