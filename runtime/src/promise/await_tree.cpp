// Work does not know everything that it waits for, but each promise and owner knows its waiters. So
// each chain is found from its innermost wait, its *end*, by following waiters upwards.
#include "promise/await_tree.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "promise/await_text.hpp"
#include "promise/host_owner.hpp"
#include "tickloop/detail/promise/coroutine.hpp"

namespace tickloop::detail {
namespace {

/// Innermost first.
using Path = std::vector<const Work*>;

bool contains(const Path& path, const Work* work) {
  return std::ranges::find(path, work) != path.end();
}

/// The work that `work` waits for first, or null.
const Work* first_source_of(const Work& work) {
  const Work* first = nullptr;
  work.for_each_source([&](const PromiseState* source) {
    if (first == nullptr && source != nullptr) first = source->maker();
  });
  return first;
}

std::string name_of(const Owner& owner) {
  const std::string own = owner.describe_owner();
  if (owner.host() == nullptr) return own.empty() ? "the loop" : own;
  return (own.empty() ? "" : own + " on ") + "the host " + owner.host()->name();
}

class TreeWalk {
 public:
  explicit TreeWalk(const OwnerTree& owners) {
    for (const Owner* top : {&owners.root, &owners.nobody}) {
      top->for_each_work([this](const Work& work) { all_.push_back(&work); });
    }
  }
  TreeWalk(const TreeWalk&) = delete;
  TreeWalk& operator=(const TreeWalk&) = delete;
  ~TreeWalk() {
    for (const Work* work : all_) work->exchange_mark(false);
  }

  AwaitTree run(TimePoint now, std::size_t most_chains) {
    // A wait for an owner is the end of a path only if no path from that owner's work reaches it.
    std::vector<const Work*> waits_for_owners;
    for (const Work* work : all_) {
      if (work->waits_for_an_owner()) waits_for_owners.push_back(work);
      start_at(*work, !work->waits_for_an_owner());
    }
    for (const Work* work : waits_for_owners | std::views::reverse) {
      if (!work->is_marked()) start_at(*work, true);
    }
    for (const Work* work : all_) {
      if (work->is_marked() || work->as_frame() == nullptr || !work->is_waiting()) continue;
      if (const Work* inside = cycle_below(*work)) climb_from(*inside, cycle);
    }
    const auto last =
        groups_.begin() + static_cast<std::ptrdiff_t>(std::min(most_chains, groups_.size()));
    std::ranges::partial_sort(
        groups_, last, {}, [](const Group& group) { return std::pair(group.since, group.number); });
    AwaitTree tree{.paths = paths_, .work_visited = all_.size()};
    for (const Group& group : std::span(groups_.begin(), last))
      tree.chains.push_back(chain_of(group, now));
    return tree;
  }

 private:
  static constexpr std::size_t most_steps = 64;
  static constexpr const char* cycle = "a cycle of awaits";

  struct Group {
    /// `path`, `end` and `since` describe the group's oldest path. `end` names what the innermost
    /// work waits for, if that is not other work.
    Path path;
    const char* end;
    TimePoint since;
    std::size_t number;
    std::size_t count = 0;
  };

  /// Returns the call that made `owner`, and its latest `join` or `next`. Either may be null.
  const std::array<const Work*, 2>& waiters_of(Owner& owner) {
    const auto [found, is_new] =
        waiters_.try_emplace(&owner, std::array<const Work*, 2>{owner.call});
    if (is_new) {
      owner.for_each_waiter([&latest = found->second[1], &owner](const Work* each) {
        if (each != owner.call) latest = each;
      });
    }
    return found->second;
  }

  /// Follows the paths whose innermost step is `work`.
  void start_at(const Work& work, bool may_be_an_end) {
    struct {
      std::size_t pending = 0;
      std::size_t left_to_resolvers = 0;
    } sources;
    work.for_each_source([&sources](const PromiseState* source) {
      if (source == nullptr || !source->pending()) return;
      ++sources.pending;
      if (source->maker() == nullptr) ++sources.left_to_resolvers;
    });
    // A scope member only watches the promise of spawned work, but represents the scope's wait.
    if (sources.left_to_resolvers != 0 && (is_waiter(&work) || work.is_member_of(*work.owner())))
      for (std::size_t each = 0; each < sources.left_to_resolvers; ++each)
        climb_from(work, "a Resolver");
    const PromiseState* result = work.promise();
    if (sources.pending != 0 || result == nullptr || result->reactions().empty()) return;
    if (work.as_frame() != nullptr) {
      if (result->reactions().any_of([](Microtask& each) { return is_waiter(each.as_work()); }))
        climb_from(work, work.is_running() ? "running" : "ready to run");
    } else if (may_be_an_end) {
      climb_from(work, nullptr);
    }
  }

  /// Returns work on a cycle that `work` waits for, or null. Work that was not reached from any end
  /// must be waiting on a cycle, unless it is being destroyed.
  static const Work* cycle_below(const Work& work) {
    std::unordered_set<const Work*> seen;
    const Work* each = &work;
    while (each != nullptr && !each->is_marked() && seen.insert(each).second)
      each = first_source_of(*each);
    return each != nullptr && !each->is_marked() ? each : nullptr;
  }

  void climb_from(const Work& work, const char* end) {
    end_ = end;
    climb(work);
  }

  /// The first visit to `work` follows all of its waiters, and later visits follow only the first.
  /// So there are no more paths than waits.
  void climb(const Work& work) {
    const bool was_visited = work.exchange_mark(true);
    path_.push_back(&work);
    bool has_waiter = false;
    const auto go_up = [&](const Work* waiter) {
      if (!is_waiter(waiter)) return false;
      const auto repeated = std::ranges::find(path_, waiter);
      if (repeated != path_.end()) {
        if (!was_visited && end_ != cycle) count_path({repeated, path_.end()}, cycle);
        return false;
      }
      has_waiter = true;
      climb(*waiter);
      return was_visited;
    };
    if (path_.size() == most_steps) {
      if (!was_visited) visit_waiters_of(work);
    } else {
      bool is_member = false;
      if (const PromiseState* result = work.promise()) {
        std::ignore = result->reactions().any_of([&](Microtask& each) {
          const Work* waiter = each.as_work();
          is_member = is_member || (waiter != nullptr && waiter->is_member_of(*work.owner()));
          return go_up(waiter);
        });
      }
      // The body of a `with_scope` may join that scope, which does not wait for the body.
      const auto [call, joiner] = waiters_of(*work.owner());
      if (!has_waiter && (is_member || !contains(path_, joiner))) go_up(joiner);
      if (!has_waiter) go_up(call);
    }
    if (!has_waiter) count_path(path_, end_);
    path_.pop_back();
  }

  /// Marks the waiters of `work` as visited, for the part of a path that is cut off at
  /// `most_steps`.
  void visit_waiters_of(const Work& work) {
    for (Path left{&work}; !left.empty();) {
      const Work& each = *left.back();
      left.pop_back();
      const auto add = [&](const Work* waiter) {
        if (is_waiter(waiter) && waiter->owner() != nullptr && !waiter->exchange_mark(true))
          left.push_back(waiter);
      };
      if (const PromiseState* result = each.promise())
        result->reactions().for_each([&](Microtask& reaction) { add(reaction.as_work()); });
      std::ranges::for_each(waiters_of(*each.owner()), add);
    }
  }

  void count_path(const Path& path, const char* end) {
    const auto append = [this](auto word) {
      key_.append(reinterpret_cast<const char*>(&word), sizeof word);
    };
    const Owner& owner = *path.back()->owner();
    key_.clear();
    append(key_of(owner.made_at));
    append(reinterpret_cast<std::uintptr_t>(owner.host()));
    append(reinterpret_cast<std::uintptr_t>(end));
    TimePoint since = never;
    for (const Work* work : path) {
      const std::string_view label = work->as_frame() != nullptr ? work->as_frame()->label() : "";
      append(key_of(work->site));
      key_.append(1, static_cast<char>(label.size())).append(label);
      if (since == never) since = work->waiting_since();
    }
    // A directly spawned wait has no start time, so use that of the member that watches it.
    if (const PromiseState* result = path.back()->promise(); since == never && result != nullptr) {
      if (const Work* watcher =
              result->reactions().empty() ? nullptr : result->reactions().front().as_work())
        since = watcher->waiting_since();
    }
    const std::size_t number = numbers_.try_emplace(key_, groups_.size()).first->second;
    if (number == groups_.size()) groups_.push_back({path, end, since, number});
    Group& group = groups_[number];
    if (since < group.since) group = {path, end, since, number, group.count};
    ++group.count;
    ++paths_;
  }

  static AwaitChain chain_of(const Group& group, TimePoint now) {
    const auto age = [now](TimePoint since) { return since < now ? now - since : Duration(); };
    AwaitChain chain{name_of(*group.path.back()->owner()), {}, group.count, age(group.since)};
    if (group.end != nullptr) chain.steps.push_back({.name = group.end});
    for (const Work* work : group.path) {
      const Frame* frame = work->as_frame();
      AwaitStep step{
          frame != nullptr ? short_function_name(work->site.function_name()) : work->describe(),
          work->site, std::string(frame != nullptr ? frame->label() : ""),
          age(work->waiting_since())};
      if (!step.name.empty()) chain.steps.push_back(std::move(step));
    }
    std::ranges::reverse(chain.steps);
    return chain;
  }

  std::vector<const Work*> all_;
  std::unordered_map<const Owner*, std::array<const Work*, 2>> waiters_;
  Path path_;
  const char* end_ = nullptr;
  std::string key_;
  std::unordered_map<std::string, std::size_t> numbers_;
  std::vector<Group> groups_;
  std::size_t paths_ = 0;
};

}  // namespace

AwaitTree await_tree(const OwnerTree& owners, TimePoint now, std::size_t most_chains) {
  return TreeWalk(owners).run(now, most_chains);
}

}  // namespace tickloop::detail
