#include "tickloop/events.hpp"

#include <atomic>
#include <map>
#include <stdexcept>
#include <vector>

#include "loop/engine.hpp"

namespace tickloop {

struct Event::Data {
  std::string type;
  EventOptions options;
  std::any detail;
  std::weak_ptr<detail::EventNode> target;
  std::weak_ptr<detail::EventNode> current_target;
  EventPhase phase = EventPhase::none;
  bool dispatching = false;
  bool stopped = false;
  bool stopped_immediately = false;
  bool default_prevented = false;
};

namespace detail {

struct EventNode {
  struct Listener {
    std::string type;
    std::function<void(Event)> callback;
    ListenerOptions options;
    Site site;
  };

  EventTarget* owner = nullptr;
  std::weak_ptr<EventNode> parent;
  /// Ids rise, so this is the order in which they were added.
  std::map<ListenerId, Listener> listeners;
};

/// One event's way down to its target and up again, a listener at a time.
class Dispatch {
 public:
  Dispatch(Event event, const std::shared_ptr<EventNode>& target)
      : event_(std::move(event)), data_(*event_.data_) {
    if (data_.dispatching) misuse("this event is already being dispatched");
    for (auto node = target; node; node = node->parent.lock()) path_.push_back(node);
    data_.dispatching = true;
    data_.target = target;
  }
  Dispatch(const Dispatch&) = delete;
  Dispatch& operator=(const Dispatch&) = delete;
  ~Dispatch() {
    data_.dispatching = data_.stopped = data_.stopped_immediately = false;
    data_.phase = EventPhase::none;
    data_.current_target.reset();
  }

  /// The next listener to call, or one without a callback at the end.
  EventNode::Listener next() {
    while (!data_.stopped_immediately && (node_ != nullptr || enter_next_stop())) {
      auto& listeners = node_->listeners;
      for (auto found = listeners.upper_bound(last_);
           found != listeners.end() && found->first <= newest_; ++found) {
        EventNode::Listener& listener = found->second;
        if (listener.type != data_.type || listener.options.capture != capturing_) continue;
        last_ = found->first;
        return listener.options.once ? std::move(listeners.extract(found).mapped()) : listener;
      }
      node_ = nullptr;
    }
    return {};
  }

  [[nodiscard]] const Event& event() const noexcept { return event_; }

 private:
  bool enter_next_stop() {
    const std::size_t depth = path_.size();
    if (data_.stopped || stop_ == (data_.options.bubbles ? 2 * depth : depth + 1)) return false;
    capturing_ = stop_ < depth;
    const std::size_t height = capturing_ ? depth - 1 - stop_ : stop_ - depth;
    ++stop_;
    node_ = path_[height].get();
    data_.current_target = path_[height];
    data_.phase = height == 0  ? EventPhase::at_target
                  : capturing_ ? EventPhase::capturing
                               : EventPhase::bubbling;
    // A listener that is added to this node from now on misses this stop.
    last_ = {};
    newest_ = node_->listeners.empty() ? ListenerId{} : node_->listeners.rbegin()->first;
    return true;
  }

  Event event_;
  Event::Data& data_;
  std::vector<std::shared_ptr<EventNode>> path_;
  std::size_t stop_ = 0;
  EventNode* node_ = nullptr;
  bool capturing_ = false;
  ListenerId last_{};
  ListenerId newest_{};
};

namespace {

/// Calls one listener each time it runs, and has a checkpoint come before the next.
class QueuedDispatch final : public Job, public OnLoopHeap {
 public:
  QueuedDispatch(Event event, const std::shared_ptr<EventNode>& target, Site origin)
      : Job(origin), dispatch_(std::move(event), target) {}

  void run() override {
    std::unique_ptr<QueuedDispatch> self(this);
    const EventNode::Listener listener = dispatch_.next();
    if (!listener.callback) return;
    Engine::current().checkpoint.continue_with(*self.release());
    listener.callback(dispatch_.event());
  }
  void drop() noexcept override { delete this; }

 private:
  Dispatch dispatch_;
};

EventTarget* owner_of(const std::weak_ptr<EventNode>& weak) noexcept {
  const auto node = weak.lock();
  return node ? node->owner : nullptr;
}

/// As in the DOM, whoever dispatches does not see a listener's exception.
void report_listener_error(Site site) {
  Engine& engine = Engine::current();
  if (engine.hooks.error) {
    engine.hooks.report_error();
    return;
  }
  auto rethrow = [error = std::current_exception()] { std::rethrow_exception(error); };
  engine.add_tick(*new CallableJob<decltype(rethrow)>(site, std::move(rethrow)));
}

}  // namespace
}  // namespace detail

Event::Event(std::string type, EventOptions options, std::any detail)
    : data_(std::make_shared<Data>(Data{std::move(type), options, std::move(detail)})) {}

const std::string& Event::type() const noexcept { return data_->type; }
const std::any& Event::detail() const noexcept { return data_->detail; }
EventPhase Event::phase() const noexcept { return data_->phase; }
EventTarget* Event::target() const noexcept { return detail::owner_of(data_->target); }
EventTarget* Event::current_target() const noexcept {
  return detail::owner_of(data_->current_target);
}
bool Event::default_prevented() const noexcept { return data_->default_prevented; }
void Event::stop_propagation() const noexcept { data_->stopped = true; }
void Event::stop_immediate_propagation() const noexcept { data_->stopped_immediately = true; }
void Event::prevent_default() const noexcept {
  data_->default_prevented = data_->options.cancelable;
}

EventTarget::EventTarget(EventTarget* parent) : node_(std::make_shared<detail::EventNode>()) {
  node_->owner = this;
  if (parent != nullptr) node_->parent = parent->node_;
}

EventTarget::~EventTarget() {
  node_->owner = nullptr;
  node_->parent.reset();
  std::exchange(node_->listeners, {}).clear();
}

void EventTarget::set_parent(EventTarget* parent) {
  for (const EventTarget* ancestor = parent; ancestor != nullptr; ancestor = ancestor->parent()) {
    if (ancestor == this)
      throw std::invalid_argument("tickloop: an EventTarget cannot be its own ancestor");
  }
  node_->parent = parent != nullptr ? parent->node_ : nullptr;
}

EventTarget* EventTarget::parent() const noexcept { return detail::owner_of(node_->parent); }

ListenerId EventTarget::add(std::string type, std::function<void(Event)> listener,
                            ListenerOptions options, Site site) {
  static std::atomic<std::uint64_t> last_id{0};
  const ListenerId id{last_id.fetch_add(1, std::memory_order_relaxed) + 1};
  node_->listeners.emplace(
      id, detail::EventNode::Listener{std::move(type), std::move(listener), options, site});
  return id;
}

bool EventTarget::remove_event_listener(ListenerId id) {
  return !node_->listeners.extract(id).empty();
}

bool EventTarget::dispatch_event(const Event& event) {
  detail::Dispatch dispatch(event, node_);
  for (auto listener = dispatch.next(); listener.callback; listener = dispatch.next()) {
    try {
      listener.callback(dispatch.event());
    } catch (...) {
      detail::report_listener_error(listener.site);
    }
  }
  return !dispatch.event().default_prevented();
}

void EventTarget::queue_event(Event event, Site site) {
  auto task = [event = std::move(event), node = node_, site] {
    (new detail::QueuedDispatch(event, node, site))->run();
  };
  detail::Engine::current().enqueue(Source::input, std::move(task), site);
}

}  // namespace tickloop
