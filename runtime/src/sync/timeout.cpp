#include "tickloop/timeout.hpp"

#include "sources/last_poll.hpp"
#include "sources/work_sources.hpp"
#include "sync/pending_wait.hpp"

namespace tickloop::detail {
namespace {

constexpr std::array<const char*, 3> child_names{"with_timeout", "shield",
                                                 "the caller of Sender::call"};

/// `with_timeout` of a promise: a choice between the promise and a timer.
class LimitedWait final : public Combination, StopListener {
 public:
  LimitedWait(PromiseState& source, PromiseState& result, PassOutcome pass, Duration limit,
              const std::stop_token& stop, Site origin)
      : Combination(Decider::either, std::array{&source}, result, origin),
        pass_(pass),
        limit_(limit),
        timer_(current_sources->timers.start_after(TaskInit([this] { expiry_.run(); }), limit,
                                                   origin)) {
    ++waiting_;  // If the promise is abandoned, keep waiting until the timeout.
    listen(stop, {}, origin);
  }
  ~LimitedWait() override { current_sources->timers.clear(timer_); }

  void stop_waiting(int error) noexcept {
    if (error_ == 0) error_ = error;
    give_up();
  }

 private:
  std::string describe() const override { return child_names[0]; }
  void expire() noexcept { stop_waiting(ETIMEDOUT); }
  void on_stop() noexcept override {
    if (!owner()->cancelled()) stop_waiting(ECANCELED);
  }
  void cancel() noexcept override {
    inputs_[0].source->abandoned() || stop_requested() ? stop_waiting(ECANCELED)
                                                       : Combination::cancel();
  }
  void finish(Inputs inputs, const Input* decider) noexcept override {
    if (decider != nullptr || inputs[0].source->fulfilled())
      return pass_(*inputs[0].source, *promise());
    if (owner()->cancelled()) error_ = ECANCELED;
    promise()->reject(
        failure_at(error_, child_names[0], site, error_ == ECANCELED ? owner() : nullptr, limit_));
  }

  PassOutcome pass_;
  Duration limit_;
  TimerId timer_;
  LastPoll<LimitedWait, &LimitedWait::expire> expiry_{*this, site};
  int error_ = 0;
};

/// One `with_timeout(f)`, `shield` or task of `Sender::call`. It is work of its caller, and also
/// the owner of the work that `f` starts. It waits first for the promise of `f`, and then for that
/// work.
class Child final : public Work, public Owner, StopListener, public OnLoopHeap {
 public:
  Child(const ChildCall& function, PromiseState& result, Site origin)
      : Work(origin),
        result_(&result),
        pass_(function.pass),
        limit_(function.limit),
        kind_(function.kind) {
    call = this;
    attach_to(current_owner(), kind_ == ChildKind::shield ? Bond::shield : Bond::child);
    join(current_owner());
    result.set_maker(this);
  }
  ~Child() override {
    current_sources->timers.clear(timer_);
    hand_work_to(*owner());
    Work::try_unlink();
    leave();
  }

  void start(const ChildCall& function, const std::stop_token& stop) noexcept {
    // While this guard lives, nothing that `f` does can destroy this object.
    const EnteredOwner entered(*this, this);
    listen(stop, owner()->token(), site);
    try {
      work_ = function.start(function.callable, *this, site);
      if (limit_ != Duration::max() && (!work_->settled() || has_jobs()))
        timer_ =
            current_sources->timers.start_after(TaskInit([this] { expiry_.run(); }), limit_, site);
    } catch (...) {
      result_->reject(std::current_exception());
      Owner::cancel({name(), site});
    }
    has_started_ = true;
    if (!cancelled()) return work_->attach(*this);
    if (work_.get() != nullptr) work_->mark_handled();
    on_cancelled();
  }

 private:
  const char* name() const noexcept { return child_names.at(static_cast<std::size_t>(kind_)); }
  PromiseState* promise() const noexcept override { return result_.get(); }
  bool is_waiting() const noexcept override {
    return has_started_ && !cancelled() && work_->pending();
  }
  std::string describe() const override { return name(); }
  bool waits_for_an_owner() const noexcept override { return true; }
  void for_each_source(const std::function<void(const PromiseState*)>& visit) const override {
    if (is_waiting()) visit(work_.get());
  }
  void tear_down() noexcept override { delete this; }
  void expire() noexcept { Owner::cancel({name(), site, true}); }
  void on_stop() noexcept override { Owner::cancel({"the token of with_timeout", site}); }
  /// Called if the promise of `f` is abandoned. A timeout still expires, but a remote call has no
  /// time limit, so its caller is notified now.
  void drop() noexcept override {
    if (kind_ == ChildKind::remote_call) on_idle();
  }

  void on_cancelled() noexcept override {
    if (work_.get() != nullptr && !work_->settled()) {
      gave_up_ = true;
      Work::try_unlink();
    }
    on_idle();
  }
  void on_idle() noexcept override {
    if (!Work::linked() && !dead() && can_finish()) current_context->add_microtask(*this);
  }
  bool can_finish() const noexcept {
    if (!has_started_ || cancelled()) return has_started_ && !has_work();
    return kind_ == ChildKind::remote_call ? !work_->pending() : work_->settled() && !has_jobs();
  }

  void run() override {
    // Leftover work cannot be handed to the caller if `f` failed or a shield's caller is cancelled,
    // so cancel it.
    if (has_work() && !cancelled() && kind_ != ChildKind::remote_call &&
        (work_->rejected() || owner()->cancelled()))
      return Owner::cancel({name(), site});
    if (!can_finish()) return;
    if (result_->pending() && (work_->fulfilled() || (work_->rejected() && !gave_up_))) {
      pass_(*work_, *result_);
    } else if (result_->pending() && cancelled()) {
      result_->reject(reason_for_giving_up());
    }
    result_->set_maker(nullptr);
    delete this;
  }

  std::exception_ptr reason_for_giving_up() const noexcept {
    const bool timed_out = ending().is_timeout && !cancelled_from_above_;
    const bool failed = work_->rejected() && !is_cancellation(work_->reason());
    // Return the failure itself: nested in a cancellation error, it would go unreported.
    if (failed && (kind_ == ChildKind::remote_call || cancelled_from_above_))
      return work_->reason();
    const int error = timed_out ? ETIMEDOUT : ECANCELED;
    if (!failed) return failure_at(error, name(), site, timed_out ? nullptr : owner(), limit_);
    try {
      const std::string what = describe_failure(error, name(), site, nullptr, limit_);
      try {
        std::rethrow_exception(work_->reason());
      } catch (const std::exception& failure) {
        std::throw_with_nested(
            os_error(error, what + "; its work then failed with \"" + failure.what() + '"'));
      } catch (...) {
        std::throw_with_nested(os_error(error, what + "; its work then failed"));
      }
    } catch (...) {
      return std::current_exception();
    }
  }

  Producer<PromiseState> result_;
  Handle<PromiseState> work_;
  PassOutcome pass_;
  Duration limit_;
  TimerId timer_;
  LastPoll<Child, &Child::expire> expiry_{*this, site};
  ChildKind kind_;
  bool has_started_ = false;
  /// True if this owner was cancelled before the promise of `f` had settled.
  bool gave_up_ = false;
};

}  // namespace

void limit_wait(PromiseState& promise, PromiseState& result, PassOutcome pass, Duration limit,
                const std::stop_token& stop, Site site) {
  auto* wait = new LimitedWait(promise, result, pass, limit, stop, site);
  wait->begin();
  if (stop.stop_requested() && !current_owner().cancelled()) wait->stop_waiting(ECANCELED);
}

void start_child(const ChildCall& call, PromiseState& result, const std::stop_token& stop,
                 Site site) {
  if (call.kind == ChildKind::shield ? current_owner().dead() : is_cancelled(stop))
    return refuse_wait(
        result, failure_at(ECANCELED, child_names.at(static_cast<std::size_t>(call.kind)), site,
                           &current_owner()));
  (new Child(call, result, site))->start(call, stop);
}

}  // namespace tickloop::detail
