#include "promise/realm.hpp"

#include "inbox/inbox.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {
namespace {

class RootOwner final : public Owner {
 public:
  explicit RootOwner(std::shared_ptr<Realm> realm) noexcept : Owner({}, nullptr) {
    move_to(std::move(realm));
  }

 private:
  void on_less_work() noexcept override {}
  void on_end() noexcept override {}
};

}  // namespace

class Realm::Callback final : public Link {
 public:
  Callback(std::shared_ptr<Realm> owner, TaskInit init, Site site, bool is_repeated)
      : realm(std::move(owner)), repeats(is_repeated) {
    init.fill(task, site);
    realm->callbacks_.push_back(*this);
  }
  ~Callback() { discard(); }

  void discard() noexcept {
    if (!linked()) return;
    unlink();
    task.destroy();
  }

  const std::shared_ptr<Realm> realm;
  const bool repeats;
  Task task{};
  CallbackId id;
  /// It fell due in a pause, and has not run since.
  bool is_owed = false;
};

void Realm::Call::operator()() const {
  const std::shared_ptr<Callback> own = callback;
  Realm& realm = *own->realm;
  if (!own->linked() || realm.ended_) return;
  if (realm.paused_) {
    if (!own->is_owed) realm.held_calls_.push_back(*this);
    realm.calls_owed_ += std::exchange(own->is_owed, true) ? 0U : 1U;
    return;
  }
  realm.calls_owed_ -= std::exchange(own->is_owed, false) ? 1U : 0U;
  realm.note_run(own->task.site);
  const EnteredOwner entered(realm.root_);
  if (own->repeats) return own->task.call();
  own->unlink();
  own->task.run();
}

void Realm::Call::set_id(CallbackId id) const noexcept { callback->id = id; }

std::shared_ptr<Realm> Realm::make(std::string name) {
  auto realm = std::make_shared<Realm>(std::move(name));
  realm->root_ = new RootOwner(realm);
  return realm;
}

Realm::Call Realm::adopt(TaskInit task, Site site, bool repeats) {
  return {std::make_shared<Callback>(shared_from_this(), task, site, repeats)};
}

bool Realm::clear_held(CallbackId id) noexcept {
  return calls_owed_ != 0 && id != CallbackId() && callbacks_.any_of([&](Callback& each) {
    if (each.id != id || !std::exchange(each.is_owed, false)) return false;
    --calls_owed_;
    each.discard();
    return true;
  });
}

bool Realm::admit(Microtask& microtask) noexcept {
  if (paused_ || ended_) {
    held_microtasks_.push_back(microtask);
    return false;
  }
  if (microtask.describe() != nullptr) note_run(microtask.site);
  return true;
}

void Realm::note_run(Site site) const noexcept {
  current_core->replay.record(name, [site] { return to_string(site); });
}

void Realm::resume() {
  if (!std::exchange(paused_, false) || ended_) return;
  current_context->add_microtasks(held_microtasks_);
  for (const Call& call : std::exchange(held_calls_, {})) {
    const auto make_up = [call] {
      if (!std::exchange(call.callback->is_owed, false)) return;
      --call.callback->realm->calls_owed_;
      call();
    };
    current_core->queues.add(Source::posted, TaskInit(make_up), call.callback->task.site);
  }
}

bool Realm::is_running() const noexcept {
  return owners_.any_of([](const Owner::InRealm& each) { return each.owner->entries_ != 0; });
}

void Realm::destroy_work() noexcept {
  if (root_ == nullptr) return;
  if (current_context == nullptr) return std::exchange(root_, nullptr)->end();
  // The running code may refer to any of it.
  if (is_running()) {
    auto later = [self = std::shared_ptr<void>(this, [keep = shared_from_this()](void* /*same*/) {
                    keep->destroy_work();
                  })] {};
    until_memory_allows([&] {
      current_context->add_microtask(
          // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): it is tried again
          *new CallableMicrotask<decltype(later)>(Site(), std::move(later)));
    });
    return;
  }
  const DestroyingWork destroying;
  {
    const EnteredOwner entered(root_);
    do {
      root_->destroy_work();
      // A `Scope` that outlives the host may have had work of it.
      while (!owners_.empty()) {
        Owner& other = *owners_.pop_front().owner;
        if (&other != root_) other.end_work_of_realm();
      }
      held_calls_.clear();
      while (!callbacks_.empty()) {
        const CallbackId id = callbacks_.front().id;
        callbacks_.front().discard();
        current_sources->clear(id);
      }
    } while (root_->has_work() || !owners_.empty());
  }
  std::exchange(root_, nullptr)->end();
}

}  // namespace tickloop::detail
