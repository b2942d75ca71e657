#include "tickloop/scope.hpp"

#include <functional>
#include <stdexcept>

#include "base/process.hpp"
#include "core/core.hpp"
#include "inbox/inbox.hpp"
#include "sync/cancellation.hpp"
#include "sync/graceful_owner.hpp"
#include "sync/wait_queue.hpp"

namespace tickloop {

struct Scope::Shared final : detail::WaitSource {
  Shared(ScopeOptions settings, const std::stop_token& parent)
      : options(settings),
        link(parent, [stop = source] { std::stop_source(stop).request_stop(); }) {}

  // The members outlast the `Scope` until they have seen how their work ended.
  ~Shared() {
    if (!failure || failure_is_known || thread != &detail::current_context ||
        detail::current_context == nullptr)
      return;
    const detail::EnteredOwner nobody(nullptr);  // It came before any crash of a simulated host.
    detail::until_memory_allows([this] { Promise<void>::reject(failure); });
  }

  bool has_stopped_work() const noexcept {
    return source.stop_requested() && owner && owner->has_work();
  }

  void release_joiners_when_done() noexcept {
    if (unsettled != 0 || !is_joined || on_work_ended.linked()) return;
    if (has_stopped_work()) {
      owner->wait_for_end(on_work_ended);
    } else {
      is_joined = false;
      while (detail::QueuedWait* joiner = joiners.next()) {
        failure_is_known = failure != nullptr;
        failure ? joiner->fail(failure) : joiner->give<void>();
      }
    }
  }

  std::string describe_wait() const override { return "join a Scope"; }

  /// Says whether the scope answers for this rejection.
  bool take_rejection(const detail::PromiseState& work, bool user_handles_it) noexcept {
    if (source.stop_requested() && detail::is_cancellation(work.reason())) return true;
    if (!options.fail_fast) return false;
    if (!failure) failure = work.reason();
    failure_is_known = failure_is_known || (user_handles_it && failure == work.reason());
    std::stop_source(source).request_stop();
    return true;
  }

  const ScopeOptions options;
  detail::MemberMicrotask<Shared, &Shared::release_joiners_when_done> on_work_ended{*this, Site()};
  std::stop_source source;
  std::stop_callback<std::function<void()>> link;
  /// Made by the first `spawn`, on this thread.
  detail::GracefulOwner::Pointer owner;
  const void* thread = nullptr;
  std::size_t unsettled = 0;
  detail::WaitQueue<> joiners{*this};
  /// A `close` that nobody waits for still ends the work.
  bool is_joined = false;
  /// Only with one of the options.
  std::optional<Semaphore> places;
  std::exception_ptr failure;
  bool failure_is_known = false;
};

class Scope::Member final : public detail::Microtask, public detail::OnLoopHeap {
 public:
  Member(std::shared_ptr<Shared> scope, detail::PromiseState& work, Permit place, bool queued,
         Site origin)
      : Microtask(origin),
        scope_(std::move(scope)),
        work_(&work),
        place_(std::move(place)),
        queued_(queued) {
    ++scope_->unsettled;
  }

  void run() override {
    // This runs in the checkpoint of the rejection, so before that could be reported.
    if (work_->rejected() && !std::exchange(judged_, true) &&
        scope_->take_rejection(*work_, work_->handled() && !queued_) && !work_->handled()) {
      work_->attach(*this);
    } else {
      drop();
    }
  }

  void drop() noexcept override {
    --scope_->unsettled;
    scope_->release_joiners_when_done();
    delete this;
  }

  const char* describe() const noexcept override { return nullptr; }

 private:
  std::shared_ptr<Shared> scope_;
  detail::Handle<detail::PromiseState> work_;
  Permit place_;
  bool queued_;
  bool judged_ = false;
};

Scope::Scope(const std::stop_token& parent) : Scope(ScopeOptions(), parent) {}

Scope::Scope(ScopeOptions options, const std::stop_token& parent)
    : shared_(std::make_shared<Shared>(options, parent)) {
  if (options.limit == 0)
    throw std::invalid_argument("tickloop: a Scope's limit must be at least 1");
}

Scope::~Scope() {
  const bool on_other_thread = shared_->owner && shared_->thread != &detail::current_context;
  if (on_other_thread) detail::abort_unless_exiting("a Scope", "on a thread other than its loop's");
  if (on_other_thread ||
      (shared_->owner && shared_->owner->has_borrowers() && detail::exiting_from_a_callback())) {
    detail::leak(shared_);
    return;
  }
  if (!shared_->owner || detail::current_context == nullptr) {
    cancel();
    shared_->owner.reset();
    return;
  }
  {
    const detail::DestroyingWork destroying;
    cancel();
  }
  while (shared_->owner) shared_->owner.reset();  // A destructor may spawn more.
  shared_->release_joiners_when_done();
}

detail::Owner& Scope::owner() {
  if (!shared_->owner) {
    if (shared_->options.fail_fast || shared_->options.limit != unlimited)
      shared_->places.emplace(shared_->options.limit);
    shared_->owner.reset(new detail::GracefulOwner(token(), nullptr));
    shared_->thread = &detail::current_context;
  }
  if (shared_->thread != &detail::current_context || detail::current_context == nullptr)
    detail::wrong_thread("a Scope was used on a thread other than its loop's");
  shared_->owner->join_current_realm();
  return *shared_->owner;
}

std::stop_token Scope::token() const noexcept { return shared_->source.get_token(); }

// A stop callback may destroy the scope, so the source is a copy.
void Scope::cancel() { std::stop_source(shared_->source).request_stop(); }

std::optional<Permit> Scope::take_place() {
  if (!shared_->places) return Permit();
  return shared_->source.stop_requested() ? std::nullopt : shared_->places->try_acquire();
}

Promise<Permit> Scope::wait_for_place(Site site) {
  return shared_->places.value().acquire(token(), site);
}

void Scope::throw_if_cancelled(const Shared& scope) {
  if (scope.source.stop_requested())
    throw detail::os_error(ECANCELED, "work in a Scope that had not begun");
}

void Scope::track(std::shared_ptr<Shared> scope, detail::PromiseState& work, Permit place,
                  bool queued, Site site) {
  scope->on_work_ended.site = site;
  work.observe(*new Member(std::move(scope), work, std::move(place), queued, site));
}

Promise<void> Scope::join(const std::stop_token& stop, Site site) {
  if (stop.stop_requested())
    return detail::cancelled_at_once<void>([this] { return shared_->describe_wait(); });
  Promise<void> joined = shared_->joiners.add_new<void>(stop, site);
  shared_->is_joined = true;
  shared_->release_joiners_when_done();
  return joined;
}

Promise<void> Scope::close(const std::stop_token& stop, Site site) {
  cancel();
  return join(stop, site);
}

}  // namespace tickloop
