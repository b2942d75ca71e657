#include "tickloop/scope.hpp"

#include <functional>
#include <vector>

#include "base/process.hpp"
#include "core/core.hpp"
#include "sync/cancellation.hpp"
#include "sync/graceful_owner.hpp"

namespace tickloop {

struct Scope::Shared {
  explicit Shared(const std::stop_token& parent)
      : link(parent, [stop = source] { stop.request_stop(); }) {}

  bool has_stopped_work() const noexcept {
    return source.stop_requested() && owner && owner->has_work();
  }

  void release_joiners_when_done() noexcept {
    if (unsettled != 0 || joiners.empty() || on_work_ended.linked()) return;
    if (has_stopped_work()) {
      owner->wait_for_end(on_work_ended);
    } else {
      for (const Resolver<void>& joiner : std::exchange(joiners, {})) joiner.resolve();
    }
  }

  detail::MemberMicrotask<Shared, &Shared::release_joiners_when_done> on_work_ended{*this, Site()};
  std::stop_source source;
  std::stop_callback<std::function<void()>> link;
  /// Made by the first `spawn`, on this thread.
  detail::GracefulOwner::Pointer owner;
  const void* thread = nullptr;
  std::size_t unsettled = 0;
  std::vector<Resolver<void>> joiners;
};

class Scope::Member final : public detail::Microtask, public detail::OnLoopHeap {
 public:
  Member(std::shared_ptr<Shared> scope, detail::PromiseState& work, Site origin)
      : Microtask(origin), scope_(std::move(scope)), work_(&work) {
    ++scope_->unsettled;
  }

  void run() override {
    // This runs in the checkpoint of the rejection, so before that could be reported.
    if (work_->rejected() && !work_->handled() && scope_->source.stop_requested() &&
        detail::is_cancellation(work_->reason())) {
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
};

Scope::Scope(const std::stop_token& parent) : shared_(std::make_shared<Shared>(parent)) {}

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
    shared_->owner.reset(new detail::GracefulOwner(token(), nullptr));
    shared_->thread = &detail::current_context;
  }
  if (shared_->thread != &detail::current_context || detail::current_context == nullptr)
    detail::wrong_thread("a Scope was used on a thread other than its loop's");
  return *shared_->owner;
}

std::stop_token Scope::token() const noexcept { return shared_->source.get_token(); }

// A stop callback may destroy the scope, so the source is a copy.
void Scope::cancel() { std::stop_source(shared_->source).request_stop(); }

void Scope::track(std::shared_ptr<Shared> scope, detail::PromiseState& work, Site site) {
  scope->on_work_ended.site = site;
  work.observe(*new Member(std::move(scope), work, site));
}

Promise<void> Scope::join() {
  if (shared_->unsettled == 0 && !shared_->has_stopped_work()) return Promise<void>::resolve();
  Deferred<void> joined = with_resolvers();
  shared_->joiners.push_back(std::move(joined.resolver));
  shared_->release_joiners_when_done();
  return std::move(joined.promise);
}

Promise<void> Scope::close() {
  cancel();
  return join();
}

}  // namespace tickloop
