// The tree of owners, and how a cancellation propagates through it.
#include <stdexcept>

#include "base/non_blocking.hpp"
#include "promise/errors.hpp"
#include "promise/host_owner.hpp"
#include "promise/owner_tree.hpp"

namespace tickloop::detail {

Owner& loop_owner() noexcept { return current_context->owners->root; }

Owner& top_owner() noexcept {
  HostOwner* host = current_owner().host();
  return host != nullptr ? *host : loop_owner();
}

Owner::~Owner() {
  TICKLOOP_ASSERT(!has_work() && !has_jobs());
  LinkFor<Owner>::try_unlink();
  LinkFor<OwnerTree>::try_unlink();
  if (!dead_ || current_context == nullptr) return;
  for (OwnerTree::Batch* each = current_context->owners->batch_; each != nullptr;
       each = each->outer)
    each->deleted.insert(this);
}

void Owner::attach_to(Owner& parent, Bond bond) {
  // The tree is walked recursively, so its depth is limited.
  constexpr std::uint16_t deepest = 4096;
  TICKLOOP_ASSERT(parent_ == nullptr);
  if (parent.depth_ >= deepest) {
    // `depth_` may be too high, if `hand_work_to` has moved the parent upwards. Count again.
    parent.depth_ = 0;
    for (const Owner* each = parent.parent_; each != nullptr; each = each->parent_) ++parent.depth_;
    if (parent.depth_ >= deepest)
      throw std::length_error(
          "tickloop: with_timeout, with_scope and shield are nested more than 4,096 deep");
  }
  parent_ = &parent;
  parent.children_.push_back(*this);
  bond_ = bond;
  depth_ = parent.depth_ + 1;
  if (host_ == nullptr) host_ = parent.host_;
  dead_ = cancelled_from_above_ = parent.dead_;
  cancelled_ = dead_ || token_.stop_requested();
  hindered_ = cancelled_ || host_ != nullptr;
  ending_ = dead_ ? parent.ending_ : Ending{"its Scope"};
}

void Owner::detach() noexcept {
  LinkFor<Owner>::unlink();
  parent_ = nullptr;
  host_ = nullptr;
  on_detached();
}

bool Owner::is_within(const Owner& other) const noexcept {
  const Owner* each = this;
  while (each != nullptr && each != &other) each = each->parent_;
  return each != nullptr;
}

const std::stop_token& Owner::make_token() {
  if (!token_.stop_possible()) {
    source_ = std::stop_source();
    token_ = source_.get_token();
  }
  return token_;
}

void Owner::for_each_work(const std::function<void(const Work&)>& visit) const {
  for (const WorkList* list : {&told_, &telling_, &work_}) list->for_each(visit);
  children_.for_each([&](const Owner& child) { child.for_each_work(visit); });
}

void Owner::hand_work_to(Owner& successor) noexcept {
  TICKLOOP_ASSERT(!has_work() || successor.dead_ || (!cancelled_ && !successor.cancelled_));
  work_.splice(told_);
  work_.splice(telling_);
  successor.held_.splice(held_);
  work_.for_each([&](Work& work) { work.owner_ = &successor; });
  successor.work_.splice(work_);
  successor.work_count_ += std::exchange(work_count_, 0);
  successor.passive_count_ += std::exchange(passive_count_, 0);
  children_.for_each([&](Owner& child) { child.parent_ = &successor; });
  successor.children_.splice(children_);
  if (!has_jobs()) return;
  successor.add_jobs(jobs_);
  remove_jobs(jobs_);
}

void Owner::add_jobs(std::size_t count) noexcept {
  for (Owner* each = this; each != nullptr && std::exchange(each->jobs_, each->jobs_ + count) == 0;
       each = each->parent_)
    count = 1;
}

void Owner::remove_jobs(std::size_t count) noexcept {
  TICKLOOP_ASSERT(jobs_ >= count);
  PromiseContext& context = *current_context;
  for (Owner* each = this; each != nullptr && (each->jobs_ -= count) == 0; each = each->parent_) {
    count = 1;
    each->on_idle();
    if (each->dead_) continue;
    for (; !each->held_.empty() && context.cancellations_left != 0; --context.cancellations_left)
      context.add_microtask(each->held_.pop_front());
    if (!each->held_.empty()) context.owners->tell_later(*each);
  }
}

bool Owner::admit_hindered(Work& code) noexcept {
  if (!dead_ && !(cancelled_ && has_jobs())) return host_ == nullptr || host_->admit_code(code);
  held_.push_back(code);
  return false;
}

void Owner::cancel(const Ending& ending) noexcept {
  if (cancelled_) return;
  OwnerTree& tree = *current_context->owners;
  Sources sources;
  mark_cancelled(ending, sources);
  // The work is notified last, so that every `Scope` linked to these tokens is already cancelled.
  const bool is_nested = std::exchange(tree.is_stopping, true);
  for (std::stop_source& source : sources) source.request_stop();
  tree.is_stopping = is_nested;
  if (!is_nested) tree.tell(tree.fresh_, false);
}

void Owner::mark_cancelled(const Ending& ending, Sources& sources) noexcept {
  cancelled_ = hindered_ = true;
  ending_ = ending;
  telling_.splice(work_);
  current_context->owners->fresh_.push_back(*this);
  // A copy costs four atomic operations. No other code can need the first source, which is stopped
  // before any runs, unless it is a `Scope`'s.
  if (source_.stop_possible())
    sources.push_back(sources.empty() && !shares_source_ ? std::move(source_) : source_);
  children_.for_each([&](Owner& child) {
    if (child.bond_ != Bond::child) return;
    child.cancelled_from_above_ = true;
    if (!child.cancelled_) child.mark_cancelled(ending, sources);
  });
  on_cancelled();
}

void Owner::cancel_later(Work& work) noexcept {
  if (dead_) return;
  work_.move_to_back(work);
  wants_round_ = true;
  current_context->owners->tell_later(*this);
}

bool Owner::has_shield() const noexcept {
  return children_.any_of(
      [](const Owner& child) { return !child.cancelled_ || child.has_shield(); });
}

void Owner::tell_next(bool in_later_task) noexcept {
  constexpr std::uint16_t most_rounds = 1000;
  if (telling_.empty() && in_later_task && std::exchange(wants_round_, false)) {
    if (rounds_ < most_rounds) {
      ++rounds_;
    } else if (!has_jobs() && !has_shield()) {
      // The work catches every cancellation, so destroy it. Entering this owner keeps it alive in
      // case that destruction ends it.
      const EnteredOwner entered(*this);
      const Ending before = ending_;
      report_line([this] {
        return "work was destroyed because it went on waiting after 1,000 cancellations" +
               describe_ending(this);
      });
      doom({"waiting again after 1,000 cancellations", before.site});
      destroy_work();
      if (LinkFor<OwnerTree>::linked()) return;
      dead_ = false;
      ending_ = before;
      rounds_ = 0;
      return on_idle();
    }
    telling_.splice(work_);
  }
  if (!telling_.empty()) {
    Work& work = telling_.pop_front();
    told_.push_back(work);
    work.cancel();
  } else if (!held_.empty() && !has_jobs()) {
    current_context->add_microtask(held_.pop_front());
  } else {
    LinkFor<OwnerTree>::unlink();
    if (wants_round_) current_context->owners->tell_later(*this);
  }
}

void OwnerTree::tell(List<Owner, OwnerTree>& owners, bool in_later_task) noexcept {
  std::size_t& left = current_context->cancellations_left;
  current_context->request_checkpoint();
  while (!owners.empty() && left != 0) {
    --left;
    owners.front().tell_next(in_later_task);
  }
  if (owners.empty()) return;
  // The unfinished owner goes to the back, so that a large cancellation does not delay a small one.
  Owner& unfinished = owners.pop_front();
  owners.splice(later_);
  later_.splice(owners);
  tell_later(unfinished);
}

void OwnerTree::tell_later(Owner& owner) noexcept {
  if (!owner.LinkFor<OwnerTree>::linked()) later_.push_back(owner);
  if (linked()) return;
  site = owner.ending_.site;
  run_later(*this);
}

void OwnerTree::run() {
  List<Owner, OwnerTree> due;
  due.splice(later_);
  current_context->cancellations_left = cancellations_per_task;
  tell(due, true);
}

}  // namespace tickloop::detail
