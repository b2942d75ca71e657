#include "tickloop/scope.hpp"

#include "base/process.hpp"
#include "core/resource.hpp"
#include "sync/scope_core.hpp"

namespace tickloop {
namespace detail {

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

  /// Takes over `self`, unless the scope cannot be made.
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
  void drop() noexcept override { delete this; }

  void run() override {
    if (core().is_entered() || (core().cancelled() ? core().has_work() : core().is_busy())) return;
    if (const std::exception_ptr failure = core().take_failure(true, "with_scope", site);
        failure || !result_->pending()) {
      if (failure) result_->reject(failure);
    } else if (work_->fulfilled()) {
      pass_(*work_, *result_);
    } else if (is_void_) {
      static_cast<StateOf<void>&>(*result_).fulfil();  // It has cancelled itself.
    } else {
      result_->reject(failure_at(ECANCELED, "with_scope", site, &core()));
    }
    // Only passive waits can be left, such as the loser of a race. Its token stays as it is.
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
  ScopedCall::start(
      std::make_unique<ScopedCall>(std::move(body), options, result, pass, is_void, site));
}

}  // namespace detail

using detail::ScopeCore;

Scope::Scope(const std::stop_token& parent) : Scope(ScopeOptions(), parent) {}

Scope::Scope(ScopeOptions options, const std::stop_token& parent)
    : core_(new ScopeCore(options, parent)) {}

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
