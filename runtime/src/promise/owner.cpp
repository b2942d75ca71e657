#include "tickloop/detail/owner.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

#include "loop/engine.hpp"
#include "tickloop/detail/cancellation.hpp"

namespace tickloop::detail {
namespace {

/// How long work has to end by itself once it has been told to stop.
constexpr Duration grace = std::chrono::seconds(1);

void destroy_youngest_first(List<Continuation>& doomed) noexcept {
  const DestroyingWork destroying;
  doomed.for_each([](Continuation& each) { each.withdraw(); });
  doomed.sort([](const Continuation& a, const Continuation& b) { return a.birth > b.birth; });
  while (!doomed.empty()) doomed.front().destroy();
}

}  // namespace

/// Stands in a queue, or among a promise's reactions, for a job that has an owner.
class Owner::OwnedJob final : public Job, public Continuation, public OnLoopHeap {
 public:
  OwnedJob(Job& job, const State* promise) noexcept
      : Job(job.site), job_(job), promise_(promise != nullptr ? promise : job.settles()) {}

  void run() override {
    if (owner() != nullptr && owner()->has_borrowers() && owner()->stop_.stop_requested()) {
      owner()->after_borrowers(*this);
      return;
    }
    LoopState& loop = *current_loop;
    List<Continuation> doomed_callers;
    const Producer<State> keep(const_cast<State*>(promise_));
    loop.running_promise = promise_;
    loop.doomed_callers = &doomed_callers;
    const OnExit leave([&] {
      loop.running_promise = nullptr;
      if (!doomed_callers.empty()) destroy_youngest_first(doomed_callers);
    });
    const Entered entered(owner());
    if (owner() != nullptr) owner()->running_birth_ = birth;
    release().run();
  }
  [[nodiscard]] const State* settles() const noexcept override { return promise_; }
  [[nodiscard]] Continuation* as_continuation() noexcept override { return this; }
  void drop() noexcept override { release().drop(); }
  [[nodiscard]] const char* describe() const noexcept override { return job_.describe(); }
  [[nodiscard]] const State* passes_value_to() const noexcept override {
    return job_.passes_value_to();
  }

  void withdraw() noexcept override {
    if (Job::linked()) Job::unlink();
  }
  void destroy() noexcept override {
    withdraw();
    drop();
  }
  [[nodiscard]] bool holds_captures() const noexcept override { return describe() == nullptr; }

 private:
  Job& release() noexcept {
    Job& job = job_;
    delete this;
    return job;
  }

  Job& job_;
  const State* promise_;
};

void DestroyingWork::make_reason() noexcept {
  std::exception_ptr& reason = current_loop->unwanted;
  if (!reason) reason = failure_of(ECANCELED, [] { return "work that nobody wants any more"; });
}

Job& adopt_or_drop(LoopState& loop, Job& job) {
  try {
    return loop.owner->adopt(job, ++loop.births, nullptr);
  } catch (...) {
    job.drop();
    throw;
  }
}

void Continuation::leave_owner() noexcept {
  if (!linked()) return;
  unlink();
  if (owner() != nullptr) owner()->on_member_left();
}

void OwnedWait::join_current_owner(bool borrows) noexcept {
  if (current_loop->owner != nullptr) current_loop->owner->adopt(*this, borrows);
}

void OwnedWait::leave_owner() noexcept {
  if (!linked()) return;
  unlink();
  if (std::exchange(borrows_, false)) owner()->remove_borrower();
}

// An inner owner counts as one borrower of the outer for as long as it has any.

void Owner::add_borrower() noexcept {
  for (Owner* each = this; each->borrowers_++ == 0 && each->outer() != nullptr;
       each = each->outer())
    each->as_wait_->borrows_ = true;
}

void Owner::remove_borrower() noexcept {
  for (Owner* each = this; --each->borrowers_ == 0; each = each->outer()) {
    while (!each->held_back_.empty()) current_loop->add_microtask(each->held_back_.pop_front());
    each->on_member_left();
    if (each->outer() == nullptr || !std::exchange(each->as_wait_->borrows_, false)) return;
  }
}

Owner::Entered::Entered(Owner* owner) noexcept
    : owner_(owner), outer_(std::exchange(current_loop->owner, owner)) {
  if (owner != nullptr) ++owner->entries_;
}

Owner::Entered::~Entered() {
  current_loop->owner = outer_;
  if (owner_ == nullptr || --owner_->entries_ != 0) return;
  owner_->running_birth_ = 0;
  if (owner_->ended_) DestroyWork()(owner_);
}

void Owner::adopt(Continuation& continuation, std::uint64_t birth) noexcept {
  continuation.owner_ = this;
  continuation.birth = birth;
  continuations_.push_back(continuation);
}

Job& Owner::adopt(Job& job, std::uint64_t birth, const State* promise) {
  auto* owned = new OwnedJob(job, promise);
  adopt(static_cast<Continuation&>(*owned), birth);
  return *owned;
}

void Owner::adopt(OwnedWait& wait, bool borrows) noexcept {
  wait.owner_ = this;
  wait.borrows_ = borrows;
  waits_.push_back(wait);
  if (borrows) add_borrower();
}

void Owner::bequeath_to(Owner* heir) noexcept {
  while (!continuations_.empty()) {
    Continuation& continuation = continuations_.pop_front();
    continuation.owner_ = nullptr;
    if (heir != nullptr) heir->adopt(continuation, continuation.birth);
  }
  while (!waits_.empty()) {
    OwnedWait& wait = waits_.pop_front();
    wait.owner_ = nullptr;
    if (heir != nullptr) heir->adopt(wait, wait.borrows_);
  }
  borrowers_ = 0;
  current_loop->microtasks.splice(held_back_);
}

void Owner::DestroyWork::operator()(Owner* owner) const noexcept {
  owner->ended_ = true;
  owner->as_wait_ = nullptr;
  owner->stop_winding_down();
  while (!owner->when_wound_down_.empty()) owner->when_wound_down_.pop_front().drop();
  if (current_loop != nullptr) owner->destroy_work();
  if (owner->entries_ == 0) delete owner;
}

void Owner::cancel_waits() noexcept {
  const DestroyingWork destroying;
  List<OwnedWait> left;
  left.splice(waits_);
  while (!left.empty()) {
    OwnedWait& wait = left.pop_front();
    waits_.push_back(wait);
    wait.cancel();
  }
}

void Owner::destroy_work() noexcept {
  // What the destructors start belongs to this too, and is destroyed in the next round.
  const bool is_running = entries_++ != 0;
  Owner* outer = std::exchange(current_loop->owner, this);
  Continuation* spared = nullptr;
  if (is_running) spared = spare_running_captures();
  spare_callers_of_running_code();
  while (!waits_.empty() || !continuations_.empty()) {
    cancel_waits();
    while (!waits_.empty()) {
      const DestroyingWork destroying;
      OwnedWait& wait = waits_.front();
      wait.leave_owner();
      wait.owner_ = nullptr;
      wait.end_now();
    }
    destroy_continuations();
  }
  if (spared != nullptr && !spared->linked()) continuations_.push_back(*spared);
  current_loop->owner = outer;
  --entries_;
}

Continuation* Owner::spare_running_captures() noexcept {
  Continuation* found = nullptr;
  continuations_.for_each([&](Continuation& each) {
    if (each.holds_captures() && each.birth < running_birth_ &&
        (found == nullptr || each.birth > found->birth))
      found = &each;
  });
  if (found != nullptr) found->unlink();
  return found;
}

// The running code may refer to the variables of those that await it, so they must outlast it.
void Owner::spare_callers_of_running_code() noexcept {
  if (current_loop->running_promise == nullptr || continuations_.empty()) return;
  std::vector<const State*> promises{current_loop->running_promise};
  std::unordered_set<const State*> found;
  for (std::size_t index = 0; index < promises.size(); ++index) {
    promises[index]->reactions().for_each([&](Job& reaction) {
      if (Continuation* caller = reaction.as_continuation();
          caller != nullptr && caller->owner() == this) {
        if (caller->linked()) caller->unlink();
        caller->owner_ = nullptr;
        current_loop->doomed_callers->push_back(*caller);
      }
      if (const State* next = reaction.settles(); next != nullptr && found.insert(next).second)
        promises.push_back(next);
    });
  }
}

void Owner::destroy_continuations() noexcept {
  List<Continuation> doomed;
  doomed.splice(continuations_);
  destroy_youngest_first(doomed);
}

void Owner::wind_down(Job& done, Site site) noexcept {
  when_wound_down_.push_back(done);
  if (!Engine::current().table.live(grace_timer_) && !grace_is_over_) start_grace(site);
  on_member_left();
}

void Owner::start_grace(Site site) noexcept {
  try {
    grace_timer_ =
        start_timer(Engine::current(), grace, TaskInit([this, site] { end_grace(site); }), site);
  } catch (const std::bad_alloc&) {
    grace_is_over_ = true;
  }
}

void Owner::end_grace(Site site) noexcept {
  // The code that waits for a job which was told to stop has had no chance to end yet.
  if (waits_.any_of([](const OwnedWait& wait) { return wait.is_ending(); })) {
    start_grace(site);
    return;
  }
  grace_is_over_ = true;
  cancel_waits();
  continuations_.for_each([](Continuation& each) { each.withdraw(); });
  on_member_left();
}

void Owner::on_member_left() noexcept {
  if (!when_wound_down_.empty() && !check_.linked() && can_finish())
    current_loop->add_microtask(check_);
}

void Owner::check_winding_down() noexcept {
  if (!can_finish()) return;
  stop_winding_down();
  current_loop->microtasks.splice(when_wound_down_);
  const Entered in_case_a_destructor_ends_this(this);
  destroy_work();
}

void Owner::stop_winding_down() noexcept {
  if (check_.linked()) check_.unlink();
  if (current_loop != nullptr) Engine::current().clear(std::exchange(grace_timer_, {}));
  grace_is_over_ = false;
}

}  // namespace tickloop::detail
