#include "sync/scope_core.hpp"

#include <stdexcept>

#include "promise/host_owner.hpp"

namespace tickloop::detail {

/// Watches the promise of one piece of spawned work.
class ScopeCore::Member final : public Continuation, public OnLoopHeap {
 public:
  Member(ScopeCore& scope, Permit place, bool queued, bool spawned, Site origin) noexcept
      : Continuation(origin),
        scope_(scope),
        place_(std::move(place)),
        queued_(queued),
        spawned_(spawned) {}

  void watch(PromiseState& work) noexcept {
    source_ = Handle<PromiseState>(&work);
    scope_.unsettled_ += spawned_ ? 1 : 0;
    join(scope_);
    work.reject_if_abandoned();
    observe_source();
  }

 private:
  const char* listed_as() const noexcept override { return nullptr; }
  bool is_member_of(const Owner& scope) const noexcept override {
    return spawned_ && &scope == &scope_;
  }

  // This runs in the checkpoint of a rejection, so before that could be reported.
  void run() override {
    if (!answers_for_a_failure()) return end();
    const EnteredOwner entered(scope_, this);
    scope_.cancel({"a failure in its Scope", site});
    end();
  }
  void drop() noexcept override {
    answers_for_a_failure();
    end();
  }

  bool answers_for_a_failure() noexcept {
    if (!source_->rejected()) return false;
    const bool was_cancelled =
        scope_.token().stop_requested() && is_cancellation(source_->reason());
    if (!was_cancelled && !scope_.options.fail_fast) return false;
    if (!was_cancelled && !scope_.failure_) scope_.failure_ = source_->reason();
    if (source_->handled() && !queued_ && scope_.failure_ == source_->reason())
      scope_.failure_is_known_ = true;
    source_->mark_handled();
    return !was_cancelled;
  }

  void end() noexcept {
    scope_.unsettled_ -= spawned_ ? 1 : 0;
    leave();
    scope_.release_joiners();
    delete this;
  }

  ScopeCore& scope_;
  Permit place_;
  bool queued_;
  bool spawned_;
};

class ScopeCore::Join final : public PendingWait, public LinkFor<ScopeCore>, public OnLoopHeap {
 public:
  Join(ScopeCore& scope, PromiseState& result, bool closes, const std::stop_token& stop,
       Site origin) noexcept
      : PendingWait(origin), scope_(scope), closes_(closes) {
    begin_wait(&result, Role::passive, {});
    listen(stop, {}, origin);
    result.watch_handles();
    scope.joiners_.push_back(*this);
    if (!owner()->cancelled()) return;
    const bool would_reject_at_once =
        scope.unsettled_ == 0 && is_inside() &&
        (scope.failure_ || scope.cancelled_from_above_ || scope.parent_token_.stop_requested());
    is_refused_ =
        !closes && (would_reject_at_once || !scope.has_work() || !scope.token().stop_requested());
    if (is_refused_ || (scope.unsettled_ != 0 && is_inside())) owner()->cancel_later(*this);
  }
  ~Join() override { LinkFor<ScopeCore>::unlink(); }

  /// One from inside the scope cannot wait for the rest of the scope's work, which includes its
  /// caller.
  bool is_inside() const noexcept { return owner()->is_within(scope_); }

  void finish() noexcept {
    if (is_refused_) return;
    if (std::exception_ptr failure = scope_.take_failure(!closes_, "join a Scope", site))
      return fail(std::move(failure));
    if (!closes_ && owner()->cancelled() && !is_inside()) return fail(cancellation());
    static_cast<StateOf<void>*>(promise())->fulfil();
    delete this;
  }
  void tear_down() noexcept override { fail(cancellation()); }

 private:
  std::string describe() const override { return "join a Scope"; }
  /// Work that has been cancelled is waited for, since it may refer to the joiner's variables.
  /// Spawned work cannot wait for itself, though.
  void cancel() noexcept override {
    if (is_refused_ || !scope_.token().stop_requested() ||
        (is_inside() && holds_up_a_member(*this, scope_)))
      fail(cancellation());
  }
  void on_stop() noexcept override { fail(cancellation()); }
  void on_unheld() noexcept override { delete this; }

  ScopeCore& scope_;
  bool closes_;
  /// It began in cancelled work, and rejects in a later task. Until then its caller is a waiter.
  bool is_refused_ = false;
};

ScopeCore::ScopeCore(ScopeOptions settings, const std::stop_token& parent)
    : options(settings), parent_token_(parent) {
  if (options.limit == 0)
    throw std::invalid_argument("tickloop: a Scope's limit must be at least 1");
  make_token();
  if (parent.stop_possible())
    link_.emplace(parent, [stop = source_] { std::stop_source(stop).request_stop(); });
}

ScopeCore::~ScopeCore() {
  release_joiners();
  while (!joiners_.empty()) joiners_.front().tear_down();
  if (!failure_ || failure_is_known_ || !is_on_its_thread() || current_context == nullptr) return;
  const EnteredOwner unmuted(loop_owner());  // It came before any crash of a simulated host.
  Promise<void>::reject(failure_);
}

void ScopeCore::attach() {
  if (current_context == nullptr || (parent() != nullptr && !is_on_its_thread()))
    wrong_thread("a Scope was used on a thread other than its loop's");
  HostOwner* callers_host = current_owner().host();
  if (parent() != nullptr && (callers_host == nullptr || callers_host == host())) return;
  if (is_busy())
    misuse(
        "a simulated host cannot spawn in a Scope that has work of another host, or of the test");
  if (options.limit != unlimited) places.emplace(options.limit);
  if (parent() != nullptr) detach();
  call != nullptr ? attach_to(*call->owner(), Bond::child)
                  : attach_to(top_owner(), Bond::standalone);
  thread_ = &current_context;
  // The token is stopped by the parent's, and by `cancel` on another thread.
  if (!cancelled()) listen(token(), {}, Site());
}

// A stop callback may destroy the scope, so the source is a copy.
void ScopeCore::cancel_own_work() noexcept {
  if (is_on_its_thread() && parent() != nullptr && !dead()) return cancel({"its Scope"});
  std::stop_source(source_).request_stop();
}

void ScopeCore::release() noexcept {
  if (parent() != nullptr) return end({"the end of its Scope"});
  source_.request_stop();
  delete this;
}

void ScopeCore::add_member(PromiseState& work, Permit place, bool queued, bool spawned, Site site) {
  (new Member(*this, std::move(place), queued, spawned, site))->watch(work);
}

Promise<void> ScopeCore::join(bool closes, const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return cancelled_wait<void>([] { return "join a Scope"; });
  Promise<void> joined = new_promise<void>();
  new Join(*this, Access::state(joined), closes, stop, site);
  release_joiners();
  return joined;
}

std::exception_ptr ScopeCore::take_failure(bool reports_cancellation, const char* what,
                                           Site site) noexcept {
  failure_is_known_ = failure_ != nullptr;
  if (failure_ || !reports_cancellation ||
      !(cancelled_from_above_ || parent_token_.stop_requested()))
    return failure_;
  return failure_at(ECANCELED, what, site, cancelled_from_above_ ? this : nullptr);
}

void ScopeCore::on_idle() noexcept {
  release_joiners();
  if (call != nullptr && !call->linked() && !dead()) current_context->add_microtask(*call);
}

void ScopeCore::release_joiners() noexcept {
  if (unsettled_ != 0) return;
  // The end of one that is inside may be the end of the scope's work, and so calls this again.
  List<Join, ScopeCore> left;
  left.splice(joiners_);
  while (!left.empty()) {
    Join& join = left.pop_front();
    joiners_.push_back(join);
    if (!has_work() || !token().stop_requested() || join.is_inside()) join.finish();
  }
}

void ScopeCore::for_each_waiter(const std::function<void(Work*)>& visit) {
  visit(call);
  joiners_.for_each([&](Join& join) { visit(&join); });
}

}  // namespace tickloop::detail
