// Who waits for what. Loop thread only.
#pragma once

#include <vector>

#include "promise/owner_tree.hpp"
#include "tickloop/awaits.hpp"

namespace tickloop::detail {

/// Whether `work` continues when a promise settles, rather than only watching the promise.
inline bool is_waiter(const Work* work) noexcept {
  return work != nullptr && (work->promise() != nullptr || work->as_frame() != nullptr);
}

struct AwaitTree {
  /// The oldest comes first.
  std::vector<AwaitChain> chains;
  /// Both counts include the chains that were left out.
  std::size_t paths = 0;
  std::size_t work_visited = 0;
};

AwaitTree await_tree(const OwnerTree& owners, TimePoint now, std::size_t most_chains);

}  // namespace tickloop::detail
