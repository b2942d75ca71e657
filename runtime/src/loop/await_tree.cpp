// Separate from the rest of `Loop`, so that only programs that call `await_tree` link it.
#include "promise/await_tree.hpp"

#include <map>

#include "loop/loop_parts.hpp"
#include "tickloop/loop.hpp"

namespace tickloop {

std::vector<AwaitChain> Loop::await_tree() const {
  std::vector<AwaitChain> chains =
      detail::await_tree(detail::parts_of(*this).core.owners, now(), unlimited).chains;
  // Group the chains by owner, and order the owners by their oldest chain.
  std::map<std::string, std::size_t> ranks;
  std::multimap<std::size_t, AwaitChain*> order;
  for (AwaitChain& chain : chains)
    order.emplace(ranks.try_emplace(chain.owner, ranks.size()).first->second, &chain);
  std::vector<AwaitChain> tree;
  tree.reserve(chains.size());
  for (const auto& [rank, chain] : order) tree.push_back(std::move(*chain));
  return tree;
}

}  // namespace tickloop
