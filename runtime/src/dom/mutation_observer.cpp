#include "tickloop/mutation_observer.hpp"

#include <algorithm>

#include "loop/engine.hpp"

namespace tickloop {
namespace detail {

struct Observer {
  std::function<void(MutationRecords)> callback;
  std::uint64_t order;
  MutationRecords records;
};

namespace {

class Delivery final : public Job, public OnLoopHeap {
 public:
  using Job::Job;

  void run() override {
    Engine& engine = Engine::current();
    std::unique_ptr<Delivery> self(this);
    if (observers_.empty()) observers_.swap(engine.mutations.notified);
    // After an exception the other observers still come before any other microtask.
    const OnExit resume([&] {
      if (!observers_.empty()) engine.microtasks.push_front(*self.release());
    });
    while (!observers_.empty()) {
      auto observer = observers_.extract(observers_.begin()).mapped().lock();
      if (!observer || observer->records.empty()) continue;
      // Not holding the observer lets its callback disconnect it.
      const auto callback = observer->callback;
      MutationRecords records = std::exchange(observer->records, {});
      observer.reset();
      callback(std::move(records));
    }
  }

  void drop() noexcept override {
    Engine::current().mutations.notified.clear();
    delete this;
  }

 private:
  Mutations::Observers observers_;
};

}  // namespace
}  // namespace detail

std::optional<std::string> Attributes::get(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

void Attributes::set(const std::string& name, std::string value, Site site) {
  record(name, site);
  values_[name] = std::move(value);
}

void Attributes::remove(const std::string& name, Site site) {
  if (!values_.contains(name)) return;
  record(name, site);
  values_.erase(name);
}

void Attributes::forget_gone_observers() {
  std::erase_if(observers_, [](const auto& entry) { return entry.second.expired(); });
  observers_after_sweep_ = observers_.size();
}

void Attributes::record(const std::string& name, Site site) {
  forget_gone_observers();
  for (const auto& [order, weak] : observers_) {
    detail::Engine& engine = detail::Engine::current();
    const auto observer = weak.lock();
    observer->records.push_back({this, name, get(name)});
    if (engine.mutations.notified.empty()) engine.add_microtask(*new detail::Delivery(site));
    engine.mutations.notified[order] = weak;
  }
}

void MutationObserver::create(std::function<void(MutationRecords)> callback) {
  const std::uint64_t order = detail::Engine::current().mutations.observers_made++;
  observer_ = std::make_shared<detail::Observer>(detail::Observer{std::move(callback), order});
}

void MutationObserver::observe(Attributes& target) {
  if (target.observers_.size() > 2 * target.observers_after_sweep_) target.forget_gone_observers();
  target.observers_[observer_->order] = observer_;
}

void MutationObserver::disconnect() {
  // Targets know an observer only by a weak pointer, so a new one is known to none.
  observer_ =
      std::make_shared<detail::Observer>(detail::Observer{observer_->callback, observer_->order});
}

MutationRecords MutationObserver::take_records() { return std::exchange(observer_->records, {}); }

}  // namespace tickloop
