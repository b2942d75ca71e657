#include "tickloop/scope.hpp"

#include <stdexcept>

#include "base/process.hpp"
#include "core/resource.hpp"
#include "promise/host_owner.hpp"
#include "sync/pending_wait.hpp"

namespace tickloop {
namespace detail {

namespace {

std::invalid_argument bad_limit() {
  return std::invalid_argument("tickloop: a Scope's limit must be at least 1");
}

}  // namespace

/// The owner behind a `Scope`.
class ScopeCore final : public Owner, StopListener {
 public:
  ScopeCore(ScopeOptions settings, const std::stop_token& parent)
      : options(settings), parent_token_(parent) {
    if (options.limit == 0) throw bad_limit();
    make_token();
    shares_source_ = true;
    if (parent.stop_possible())
      link_.emplace(parent, [stop = source_] { std::stop_source(stop).request_stop(); });
  }

  ~ScopeCore() override;

  /// Attaches the scope to the running code's loop or simulated host.
  void attach() {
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
    // The token may be stopped by the parent token, or by `cancel` on another thread.
    if (!cancelled()) listen(token(), {}, Site());
  }

  bool is_on_its_thread() const noexcept { return thread_ == &current_context; }
  // A stop callback may destroy the scope, so the source is a copy.
  void cancel_own_work() noexcept {
    if (is_on_its_thread() && parent() != nullptr && !dead()) return cancel({"its Scope"});
    std::stop_source(source_).request_stop();
  }

  /// Called when the `Scope` is destroyed. May delete this object.
  void release() noexcept {
    if (parent() != nullptr) return end({"the end of its Scope"});
    source_.request_stop();
    delete this;
  }

  /// `spawned` is false for the body of a `with_scope`, so that the body can `join` the other work.
  void add_member(PromiseState& work, Permit place, bool queued, bool spawned, Site site);
  Promise<void> join(bool closes, const std::stop_token& stop, Site site);

  /// Returns the error that a wait for all of the scope's work must reject with, or null. A
  /// returned failure is not reported again when the scope is destroyed.
  std::exception_ptr take_failure(bool reports_cancellation, const char* what, Site site) noexcept {
    failure_is_known_ = failure_ != nullptr;
    if (failure_ || !reports_cancellation ||
        !(cancelled_from_above_ || parent_token_.stop_requested()))
      return failure_;
    return failure_at(ECANCELED, what, site, cancelled_from_above_ ? this : nullptr);
  }

  const ScopeOptions options;
  /// Set only if the scope has a limit.
  std::optional<Semaphore> places;

 private:
  class Join;
  class Member;

  std::string describe_owner() const override { return "the Scope at " + to_string(made_at); }
  void on_stop() noexcept override { cancel({"its Scope"}); }
  void on_idle() noexcept override {
    release_joiners();
    if (call != nullptr && !call->linked() && !dead()) current_context->add_microtask(*call);
  }

  void on_cancelled() noexcept override { on_idle(); }
  void on_detached() noexcept override { stop_listening(); }
  void on_ended() noexcept override { delete this; }
  void for_each_waiter(const std::function<void(Work*)>& visit) override;
  void release_joiners() noexcept;

  const std::stop_token parent_token_;
  std::optional<std::stop_callback<std::function<void()>>> link_;
  const void* thread_ = nullptr;
  std::size_t unsettled_ = 0;
  List<Join, ScopeCore> joiners_;
  std::exception_ptr failure_;
  bool failure_is_known_ = false;
};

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

  // Runs in the same checkpoint as a rejection, and so before it could be reported as unhandled.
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

  /// Whether the join was called from inside the scope. Such a join cannot wait for all of the
  /// scope's work, which includes its caller.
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
  bool waits_for_an_owner() const noexcept override { return true; }
  /// If the scope is cancelled too, the join keeps waiting, since the scope's work may refer to the
  /// joiner's variables. The exception is spawned work that would wait for itself.
  void cancel() noexcept override {
    if (is_refused_ || !scope_.token().stop_requested() ||
        (is_inside() && holds_up_a_member(*this, scope_)))
      fail(cancellation());
  }
  void on_stop() noexcept override { fail(cancellation()); }
  void on_unheld() noexcept override { delete this; }

  ScopeCore& scope_;
  bool closes_;
  /// True if the join began in cancelled work and will reject in a later task. Until then its
  /// caller counts as a waiter.
  bool is_refused_ = false;
};

ScopeCore::~ScopeCore() {
  release_joiners();
  while (!joiners_.empty()) joiners_.front().tear_down();
  if (!failure_ || failure_is_known_ || !is_on_its_thread() || current_context == nullptr) return;
  const EnteredOwner unmuted(loop_owner());  // Not muted: the failure preceded any host's crash.
  Promise<void>::reject(failure_);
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

void ScopeCore::release_joiners() noexcept {
  if (unsettled_ != 0) return;
  // Finishing a join from inside the scope may end the scope's last work, which re-enters this
  // function.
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

/// One `with_scope`.
class ScopedCall final : public Work, public OnLoopHeap {
 public:
  ScopedCall(std::unique_ptr<ScopeBody> body, ScopeOptions options, PromiseState& result,
             PassOutcome pass, bool is_void, Site origin)
      : Work(origin),
        result_(&result),
        body_(std::move(body)),
        scope_({.limit = options.limit, .fail_fast = true}),
        pass_(pass),
        is_void_(is_void) {
    join(current_owner());
    result.set_maker(this);
    core().call = this;
  }
  ~ScopedCall() {
    try_unlink();
    leave();
    if (scope_.core_ != nullptr) core().call = nullptr;
  }

  /// Releases `self`, which then deletes itself. If the scope cannot be attached, throws instead.
  static void start(std::unique_ptr<ScopedCall> self) {
    const EnteredOwner entered(self->scope_.owner(), self.get());
    ScopedCall& call = *self.release();
    try {
      call.work_ = call.body_->start(call.scope_, call.site);
      call.core().add_member(*call.work_, Permit(), false, false, call.site);
    } catch (...) {
      call.result_->reject(std::current_exception());
      call.core().cancel({"with_scope", call.site});
    }
  }

 private:
  ScopeCore& core() const noexcept { return *scope_.core_; }
  PromiseState* promise() const noexcept override { return result_.get(); }
  bool is_waiting() const noexcept override { return true; }
  const char* listed_as() const noexcept override { return "with_scope"; }
  std::string describe() const override { return listed_as(); }
  bool waits_for_an_owner() const noexcept override { return true; }
  void drop() noexcept override { delete this; }

  void run() override {
    if (core().is_entered() || (core().cancelled() ? core().has_work() : core().is_busy())) return;
    if (const std::exception_ptr failure = core().take_failure(true, "with_scope", site);
        failure || !result_->pending()) {
      if (failure) result_->reject(failure);
    } else if (work_->fulfilled()) {
      pass_(*work_, *result_);
    } else if (is_void_) {
      static_cast<StateOf<void>&>(*result_).fulfil();  // The scope cancelled itself.
    } else {
      result_->reject(failure_at(ECANCELED, "with_scope", site, &core()));
    }
    // Only passive waits can be left, such as the loser of a race. The scope's token is not
    // stopped.
    core().call = nullptr;
    core().hand_work_to(*owner());
    delete std::exchange(scope_.core_, nullptr);
    delete this;
  }

  Producer<PromiseState> result_;
  std::unique_ptr<ScopeBody> body_;
  Scope scope_;
  Handle<PromiseState> work_;
  PassOutcome pass_;
  bool is_void_;
};

void start_scope(std::unique_ptr<ScopeBody> body, ScopeOptions options, PromiseState& result,
                 PassOutcome pass, bool is_void, Site site) {
  if (current_owner().cancelled())
    return refuse_wait(result, failure_at(ECANCELED, "with_scope", site, &current_owner()));
  if (options.limit == 0) return result.reject(std::make_exception_ptr(bad_limit()));
  ScopedCall::start(
      std::make_unique<ScopedCall>(std::move(body), options, result, pass, is_void, site));
}

}  // namespace detail

using detail::ScopeCore;

Scope::Scope(const std::stop_token& parent, Site site) : Scope(ScopeOptions(), parent, site) {}

Scope::Scope(ScopeOptions options, const std::stop_token& parent, Site site)
    : core_(new ScopeCore(options, parent)) {
  core_->made_at = site;
}

Scope::~Scope() {
  if (core_ == nullptr) return;
  if (core_->parent() != nullptr && !core_->is_on_its_thread()) {
    detail::abort_unless_exiting("a Scope", "on a thread other than its loop's");
  } else if (!core_->has_jobs() || !detail::exiting_from_a_callback()) {
    core_->release();
  }
}

detail::Owner& Scope::owner() {
  core_->attach();
  return *core_;
}

std::stop_token Scope::token() const noexcept { return core_->token(); }

void Scope::cancel() { core_->cancel_own_work(); }

std::optional<Permit> Scope::take_place(ScopeCore& core) {
  if (core.token().stop_requested() && (core.places || core.options.fail_fast)) return std::nullopt;
  return core.places ? core.places->try_acquire() : Permit();
}

Promise<Permit> Scope::wait_for_place(ScopeCore& core, Site site) {
  if (!core.token().stop_requested()) return core.places.value().acquire(core.token(), site);
  Promise<Permit> refused = detail::new_promise<Permit>();
  refuse_wait(detail::Access::state(refused), not_begun());
  return refused;
}

std::exception_ptr Scope::not_begun() noexcept {
  return detail::failure_at(ECANCELED, "work in a Scope that had not begun", Site(),
                            &detail::current_owner());
}

void Scope::add_member(ScopeCore& core, detail::PromiseState& work, Permit place, bool queued,
                       Site site) {
  core.add_member(work, std::move(place), queued, true, site);
}

Promise<void> Scope::join(const std::stop_token& stop, Site site) {
  return core_->join(false, stop, site);
}

Promise<void> Scope::close(const std::stop_token& stop, Site site) {
  cancel();
  return core_->join(true, stop, site);
}

}  // namespace tickloop
