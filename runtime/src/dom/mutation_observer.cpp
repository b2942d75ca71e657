#include "tickloop/mutation_observer.hpp"

#include <algorithm>
#include <atomic>

#include "tickloop/detail/base/on_exit.hpp"

namespace tickloop {
namespace detail {

struct ObserverData {
  std::function<void(MutationRecords)> callback;
  std::uint64_t order;
  MutationRecords records;
};

namespace {

class Delivery;

/// The delivery that is queued and has not begun.
constinit thread_local Delivery* next_delivery = nullptr;

/// The microtask that calls the observers which have records, in the order of their creation.
class Delivery final : public Microtask, public OnLoopHeap {
 public:
  using Microtask::Microtask;

  static void add(std::uint64_t order, const std::weak_ptr<ObserverData>& observer, Site site) {
    if (next_delivery == nullptr) {
      next_delivery = new Delivery(site);
      current_context->add_microtask(*next_delivery);
    }
    next_delivery->observers_[order] = observer;
  }

  void run() override {
    std::unique_ptr<Delivery> self(this);
    if (next_delivery == this) next_delivery = nullptr;
    // After an exception the other observers still come before any other microtask.
    const OnExit resume([&] {
      if (!observers_.empty()) current_context->microtasks.push_front(*self.release());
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
    if (next_delivery == this) next_delivery = nullptr;
    delete this;
  }

 private:
  std::map<std::uint64_t, std::weak_ptr<ObserverData>> observers_;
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
    detail::Delivery::add(order, weak, site);
    weak.lock()->records.push_back({this, name, get(name)});
  }
}

void MutationObserver::create(std::function<void(MutationRecords)> callback) {
  static_cast<void>(detail::this_context());
  static std::atomic<std::uint64_t> observers_made{0};
  const std::uint64_t order = observers_made.fetch_add(1, std::memory_order_relaxed);
  observer_ =
      std::make_shared<detail::ObserverData>(detail::ObserverData{std::move(callback), order});
}

void MutationObserver::observe(Attributes& target) {
  if (target.observers_.size() > 2 * target.observers_after_sweep_) target.forget_gone_observers();
  target.observers_[observer_->order] = observer_;
}

void MutationObserver::disconnect() {
  // Targets hold only weak pointers, so replacing the data disconnects every target.
  observer_ = std::make_shared<detail::ObserverData>(
      detail::ObserverData{observer_->callback, observer_->order});
}

MutationRecords MutationObserver::take_records() { return std::exchange(observer_->records, {}); }

}  // namespace tickloop
