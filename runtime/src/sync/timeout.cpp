#include "tickloop/timeout.hpp"

#include <stdexcept>

#include "sources/work_sources.hpp"
#include "sync/cancellation.hpp"
#include "sync/graceful_owner.hpp"

namespace tickloop::detail {
namespace {

/// A stop goes down through nested calls on the stack.
void check_nesting() {
  constexpr int deepest = 4096;
  int depth = 0;
  for (const Owner* owner = current_context->owner; owner != nullptr; owner = owner->outer())
    ++depth;
  if (depth >= deepest)
    throw std::length_error("tickloop: with_timeout is nested more than 4,096 deep");
}

/// One `with_timeout`. It waits among the reactions of the work, and deletes itself at the end.
class Timeout final : public Microtask, CancellableWait, public OnLoopHeap {
 public:
  Timeout(PromiseState& result, PassOutcome pass, Duration limit, Site origin)
      : Microtask(origin), result_(&result), pass_(pass), limit_(limit) {}
  ~Timeout() {
    Owner* successor = owner();
    stop_listening();
    if (work_.get() != nullptr) work_->withdraw(*this);
    current_sources->timers.clear(timer_);
    if (work_owner_) work_owner_->hand_work_to(successor);
  }

  void start(TimedWork work, const std::stop_token& stop) {
    join_current_owner(false);
    if (work.start != nullptr) {
      check_nesting();
      stop_work_ = std::stop_source();
      work_owner_.reset(new GracefulOwner(stop_work_.get_token(), this));
      const EnteredOwner entered(work_owner_.get());
      work.promise = work.start(work.callable, stop_work_.get_token(), site);
    }
    work_ = std::move(work.promise);
    if (owner() == nullptr) join_current_owner(false);
    timer_ =
        current_sources->timers.start_after(TaskInit([this] { give_up(ETIMEDOUT); }), limit_, site);
    listen(stop, site);
    work_->note_passed_on();
    work_->attach(*this);
    if (stop.stop_requested()) give_up(ECANCELED);
  }

  void run() override {
    if (error_ != 0) return;
    if (work_owner_ && work_->rejected() && work_owner_->has_work()) {
      work_owner_->wait_for_end(work_ended_);
      stop_what_is_left();
    } else if (work_owner_ && work_owner_->has_borrowers()) {
      work_owner_->after_borrowers(*this);
    } else {
      finish();
    }
  }
  /// The work will never settle, so the time will run out.
  void drop() noexcept override {}
  const PromiseState* settles() const noexcept override { return result_.get(); }
  const PromiseState* passes_value_to() const noexcept override {
    return work_owner_ ? nullptr : result_.get();
  }

 private:
  class LoopTie final : public LoopResource {
   public:
    explicit LoopTie(Timeout& timeout) : timeout_(timeout) { attach(timeout.site, false); }
    std::string describe() const override { return "with_timeout"; }
    void on_loop_destroyed() noexcept override { delete &timeout_; }

   private:
    Timeout& timeout_;
  };

  void on_stop() noexcept override { give_up(ECANCELED); }

  /// The owner of the caller ends, and the work with it.
  void cancel() noexcept override {
    stop_listening();
    if (work_.get() == nullptr) return;  // The work is on the stack, and `start` joins again.
    work_->withdraw(*this);
    stop_work_.request_stop();
    work_owner_.reset();
    delete this;
  }

  void give_up(int error) noexcept {
    if (error_ != 0) return;
    if (work_->settled()) {
      if (work_owner_ && work_owner_->has_borrowers()) stop_what_is_left();
      return;
    }
    error_ = error;
    if (!work_owner_) {
      finish();
      return;
    }
    work_owner_->wait_for_end(work_ended_);
    const bool was_timing_out = std::exchange(current_context->timing_out, error == ETIMEDOUT);
    std::stop_source(stop_work_).request_stop();
    current_context->timing_out = was_timing_out;
  }

  /// The outcome is known, so nobody needs to hear how the rest of the work ends.
  void stop_what_is_left() noexcept {
    const DestroyingWork unwanted;
    std::stop_source(stop_work_).request_stop();
  }

  void finish() noexcept {
    if (error_ == 0 || work_->fulfilled()) {
      pass_(*work_, *result_);
    } else {
      result_->reject(reason_for_giving_up());
    }
    delete this;
  }

  std::exception_ptr reason_for_giving_up() const noexcept {
    const auto what = [this] {
      std::string call = "with_timeout at " + to_string(site);
      if (error_ == ECANCELED) return call;
      return call + " gave up after " + std::to_string(limit_ / 1us) + " us";
    };
    if (!work_->rejected() || is_cancellation(work_->reason()))
      return error_ == ECANCELED ? cancellation_of(what) : failure_of(error_, what);
    try {
      try {
        std::rethrow_exception(work_->reason());
      } catch (const std::exception& failure) {
        std::throw_with_nested(
            os_error(error_, what() + "; its work then failed with \"" + failure.what() + '"'));
      } catch (...) {
        std::throw_with_nested(os_error(error_, what() + "; its work then failed"));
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
  /// Why the work was given up on, or 0.
  int error_ = 0;
  std::stop_source stop_work_{std::nostopstate};
  GracefulOwner::Pointer work_owner_;
  MemberMicrotask<Timeout, &Timeout::finish> work_ended_{*this, site};
  LoopTie loop_tie_{*this};
};

}  // namespace

void start_timeout(TimedWork work, PromiseState& result, PassOutcome pass, Duration limit,
                   const std::stop_token& stop, Site site) {
  if (work.start != nullptr && stop.stop_requested()) {
    result.reject(cancellation_of([] { return "with_timeout"; }));
    return;
  }
  auto timeout = std::make_unique<Timeout>(result, pass, limit, site);
  timeout->start(std::move(work), stop);
  static_cast<void>(timeout.release());  // NOLINT(bugprone-unused-return-value): it owns itself
}

}  // namespace tickloop::detail
