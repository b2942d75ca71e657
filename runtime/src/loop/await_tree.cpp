// Apart from the rest of `Loop`, so that a program links it only if it calls it.
#include "promise/await_tree.hpp"

#include <algorithm>
#include <map>

#include "loop/loop_parts.hpp"
#include "tickloop/loop.hpp"

namespace tickloop {

std::vector<AwaitChain> Loop::await_tree() const {
  std::vector<AwaitChain> chains =
      detail::await_tree(detail::parts_of(*this).core.owners, now(), unlimited).chains;
  std::map<std::string, std::size_t> ranks;
  for (const AwaitChain& chain : chains) ranks.try_emplace(chain.owner, ranks.size());
  std::ranges::stable_sort(chains, {}, [&](const AwaitChain& chain) { return ranks[chain.owner]; });
  return chains;
}

}  // namespace tickloop
