// How an owner's work is destroyed: jobs first, and then the rest, youngest first.
#include <unordered_set>

#include "promise/host_owner.hpp"
#include "promise/owner_tree.hpp"

namespace tickloop::detail {
namespace {

using WorkSet = std::unordered_set<const Work*>;

/// The running work may refer to the variables of whatever waits for it, directly or not.
WorkSet running_work_and_its_waiters() {
  WorkSet found;
  std::unordered_set<const Owner*> owners;
  std::vector<const Work*> left;
  const std::function<void(Work*)> add = [&](const Work* work) {
    if (work != nullptr && found.insert(work).second) left.push_back(work);
  };
  const auto add_waiters_of = [&](Owner* owner) {
    if (owner != nullptr && owner->parent() != nullptr && owners.insert(owner).second)
      owner->for_each_waiter(add);
  };
  for (const RunningCode* code = current_context->running; code != nullptr; code = code->outer) {
    add(code->work);
    add_waiters_of(code->owner);
  }
  while (!left.empty()) {
    const Work& work = *left.back();
    left.pop_back();
    add_waiters_of(work.owner());
    if (const PromiseState* promise = work.promise())
      promise->reactions().for_each([&](Microtask& reaction) { add(reaction.as_work()); });
  }
  return found;
}

}  // namespace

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

// A `Scope` below may outlive this owner and be used again, so its token is stopped only if a job
// may be watching it.
void Owner::stop_tokens(bool only_of_jobs) noexcept {
  Sources sources;
  for_each_owner([&](Owner& each) {
    const bool ends = !only_of_jobs && (&each == this || each.bond_ != Bond::standalone);
    if ((ends || each.has_jobs()) && each.source_.stop_possible()) sources.push_back(each.source_);
  });
  const EnteredOwner entered(*this);
  for (std::stop_source& source : sources) source.request_stop();
}

void Owner::gather_work(WorkList& batch) noexcept {
  std::size_t missing = 0;
  for_each_owner([&](Owner& each) {
    missing += each.work_count_;
    for (WorkList* list : {&each.told_, &each.telling_, &each.work_}) batch.splice(*list);
  });
  OwnerTree::Batch* outer = current_context->owners->batch_->outer;
  if (outer == nullptr) return;
  // A destructor has ended this owner in the middle of a larger destruction, which has some of it.
  batch.for_each([&](const Work& /*work*/) { --missing; });
  for (; outer != nullptr && missing != 0; outer = outer->outer) {
    WorkList others;
    while (!outer->work.empty() && missing != 0) {
      Work& work = outer->work.pop_front();
      const bool is_ours = work.owner_->is_within(*this);
      (is_ours ? batch : others).push_back(work);
      missing -= is_ours ? 1 : 0;
    }
    others.splice(outer->work);
    outer->work.splice(others);
  }
}

bool Owner::destroy_work() noexcept {
  TICKLOOP_ASSERT(dead_);
  // Any code of a host, its callbacks too, may refer to the variables of its `main`.
  if (host_ == this && is_entered()) return false;
  OwnerTree& tree = *current_context->owners;
  const WorkSet spared =
      has_work() || !children_.empty() ? running_work_and_its_waiters() : WorkSet();
  OwnerTree::Batch batch{{}, tree.batch_, tree.batch_ != nullptr ? tree.batch_->depth + 1 : 0};
  tree.batch_ = &batch;
  stop_tokens(false);
  bool is_complete = true;
  // What the destructors start belongs to this too, and is destroyed in the next round.
  for (bool found = true; std::exchange(found, false);) {
    EnteredOwner entered(*this);
    gather_work(batch.work);
    batch.work.sort([](const Work& a, const Work& b) { return a.birth_ > b.birth_; });
    // Every job is cancelled before any is waited for, since one may wait for another.
    WorkList jobs;
    while (!batch.work.empty() && batch.work.front().birth_ == Work::birth_of_a_job) {
      jobs.push_back(batch.work.pop_front());
      jobs.back().cancel();
      found = true;
    }
    jobs.splice(batch.work);
    batch.work.splice(jobs);
    is_complete = true;
    while (!batch.work.empty()) {
      Work& work = batch.work.pop_front();
      work.owner_->told_.push_back(work);
      if (work.is_running() || spared.contains(&work)) {
        is_complete = false;
      } else {
        found = true;
        entered.work = &work;
        work.tear_down();
      }
    }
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
  // Each generator of a chain ends the next, and the stack must not grow with the chain.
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
