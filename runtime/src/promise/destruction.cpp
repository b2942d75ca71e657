// How an owner's work is destroyed: jobs first, and then the rest, newest first.
#include <algorithm>
#include <queue>
#include <unordered_map>

#include "promise/host_owner.hpp"
#include "promise/owner_tree.hpp"

namespace tickloop::detail {
namespace {

/// Collects the added work, and all work that waits for it through promises, `join` or `next`.
struct Waiters {
  void add(const Work* work) {
    if (work != nullptr && found.insert(work).second) left.push_back(work);
  }
  void add_waiters_of(Owner* owner) {
    if (owner != nullptr && owner->parent() != nullptr && owners.insert(owner).second)
      owner->for_each_waiter([this](const Work* work) { add(work); });
  }
  void search() {
    while (!left.empty()) {
      const Work& work = *left.back();
      left.pop_back();
      add_waiters_of(work.owner());
      const PromiseState* promise = work.promise();
      if (promise == nullptr) continue;
      promise->reactions().for_each([this](Microtask& reaction) { add(reaction.as_work()); });
      for (auto [each, end] = by_source.equal_range(promise); each != end; ++each)
        add(each->second);
    }
  }

  std::unordered_set<const Work*> found;
  std::unordered_set<const Owner*> owners;
  std::vector<const Work*> left;
  /// Waiters by the promise that they wait for, since some are not among its reactions.
  std::unordered_multimap<const PromiseState*, const Work*> by_source;
};

/// Returns the work that must not be destroyed yet: the running work, and all work that waits for
/// it directly or indirectly, since the running work may refer to its waiters' variables.
std::unordered_set<const Work*> work_to_spare(const Owner& doomed) {
  Waiters waiters;
  for (const RunningCode* code = current_context->running; code != nullptr; code = code->outer) {
    waiters.add(code->work);
    if (code->owner != &doomed) waiters.add_waiters_of(code->owner);
  }
  if (waiters.found.empty()) return {};
  bool any_waits = false;
  doomed.for_each_work([&](const Work& work) {
    any_waits = any_waits || work.is_waiting();
    work.for_each_source([&](const PromiseState* source) {
      if (source != nullptr && source->maker() != nullptr) waiters.by_source.emplace(source, &work);
    });
  });
  if (any_waits || doomed.is_entered()) waiters.search();
  return std::move(waiters.found);
}

}  // namespace

bool holds_up_a_member(const Work& work, const Owner& scope) {
  Waiters waiters{.owners = {&scope}};
  waiters.add(&work);
  waiters.search();
  return std::ranges::any_of(waiters.found,
                             [&](const Work* each) { return each->is_member_of(scope); });
}

/// Children come before their parent. `visit` may detach the owner that it is given.
template <class F>
void Owner::for_each_owner(const F& visit) {
  children_.for_each([&](Owner& child) { child.for_each_owner(visit); });
  visit(*this);
}

bool Owner::is_entered() const noexcept {
  const RunningCode* code = current_context->running;
  while (code != nullptr && !code->owner->is_within(*this)) code = code->outer;
  return code != nullptr;
}

void Owner::doom(Ending ending) noexcept {
  for_each_owner([&](Owner& each) {
    if (std::exchange(each.dead_, true)) return;
    each.LinkFor<OwnerTree>::try_unlink();
    each.cancelled_ = each.hindered_ = true;
    each.cancelled_from_above_ = each.cancelled_from_above_ || &each != this;
    each.ending_ = ending;
  });
  if (has_jobs()) stop_tokens(true);
}

// A descendant `Scope` may outlive this owner and be used again, so its token is stopped only if a
// job may be watching that token.
void Owner::stop_tokens(bool only_of_jobs) noexcept {
  Sources sources;
  for_each_owner([&](Owner& each) {
    const bool ends = !only_of_jobs && (&each == this || each.bond_ != Bond::standalone);
    if ((ends || each.has_jobs()) && each.source_.stop_possible()) sources.push_back(each.source_);
  });
  const EnteredOwner entered(*this);
  for (std::stop_source& source : sources) source.request_stop();
}

// The work stays in its owner's lists, so that a nested destruction started by `visit` can find it.
template <class F>
void Owner::for_youngest_first(std::uint64_t oldest, const F& visit) noexcept {
  using Entry = std::pair<std::uint64_t, Owner*>;
  std::priority_queue<Entry, std::vector<Entry, HeapAllocator<Entry>>> next;
  const auto offer = [&](Owner& each) {
    if (!each.telling_.empty() && each.telling_.front().birth_ >= oldest)
      next.emplace(each.telling_.front().birth_, &each);
  };
  std::unordered_set<const Owner*>& deleted = current_context->owners->batch_->deleted;
  deleted.clear();
  for_each_owner([&](Owner& each) {
    each.telling_.splice(each.told_);
    each.telling_.splice(each.work_);
    each.telling_.sort([](const Work& a, const Work& b) { return a.birth_ > b.birth_; });
    offer(each);
  });
  while (!next.empty()) {
    const auto [birth, each] = next.top();
    next.pop();
    if (deleted.contains(each) || !each->dead_ || each->telling_.empty()) continue;
    Work& work = each->telling_.front();
    const bool is_next = work.birth_ == birth;
    if (is_next) each->told_.move_to_back(work);
    offer(*each);
    if (is_next) visit(work);
  }
}

bool Owner::destroy_work() noexcept {
  const EnteredLocals no_values(Locals(nullptr));
  TICKLOOP_ASSERT(dead_);
  // Any code of a simulated host, including callbacks, may refer to the variables of its `main`.
  if (host_ == this && is_entered()) return false;
  OwnerTree& tree = *current_context->owners;
  const auto spared =
      has_work() || !children_.empty() ? work_to_spare(*this) : std::unordered_set<const Work*>();
  OwnerTree::Batch batch{{}, tree.batch_, tree.batch_ != nullptr ? tree.batch_->depth + 1 : 0};
  tree.batch_ = &batch;
  stop_tokens(false);
  bool is_complete = true;
  // Work that the destructors start also belongs to this owner, and is destroyed in the next round.
  for (bool found = true; std::exchange(found, false);) {
    EnteredOwner entered(*this);
    // Every job is cancelled before any is waited for, since one may wait for another.
    if (has_jobs()) for_youngest_first(Work::birth_of_a_job, [](Work& job) { job.cancel(); });
    is_complete = true;
    for_youngest_first(0, [&](Work& work) {
      if (work.is_running() || spared.contains(&work)) {
        is_complete = false;
      } else {
        found = true;
        entered.work = &work;
        work.tear_down();
      }
    });
  }
  tree.batch_ = batch.outer;
  if (!is_complete) return false;
  for (const RunningCode* code = current_context->running; code->outer != nullptr;
       code = code->outer) {
    if (code->owner != this && code->owner->is_within(*this)) return false;
  }
  for_each_owner([this](Owner& each) {
    if (&each != this) each.detach();
  });
  return true;
}

void Owner::revive() noexcept {
  for_each_owner([](Owner& each) {
    each.dead_ = each.cancelled_ = false;
    each.hindered_ = each.host_ != nullptr;
  });
}

void Owner::end(Ending ending) noexcept {
  // In a chain of generators each one ends the next, so the depth of recursion is limited.
  constexpr int deepest = 64;
  OwnerTree& tree = *current_context->owners;
  const OwnerTree::Batch* outer = tree.batch_;
  doom(ending);
  if (outer != nullptr && (outer->depth < deepest || has_jobs()) && destroy_work() && !is_entered())
    return on_ended();
  tree.dying_.push_back(*this);
  current_context->has_dying_owners = true;
  tree.destroy_dying();
}

void OwnerTree::destroy_dying() noexcept {
  if (batch_ != nullptr) return;
  List<Owner, OwnerTree> spared;
  while (!dying_.empty()) {
    Owner& owner = dying_.pop_front();
    owner.destroy_work() && !owner.is_entered() ? owner.on_ended() : spared.push_back(owner);
  }
  dying_.splice(spared);
  current_context->has_dying_owners = !dying_.empty();
}

void destroy_dying_owners() noexcept { current_context->owners->destroy_dying(); }

}  // namespace tickloop::detail
