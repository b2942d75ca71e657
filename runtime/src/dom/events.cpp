#include "tickloop/events.hpp"

#include <atomic>
#include <map>
#include <optional>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "core/core.hpp"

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
    std::function<void(Event)> callback;
    ListenerOptions options;
    Site site;
  };

  /// An event's type, whether the listener captures, and the listener's id. Ids increase, so the
  /// listeners of one type and phase are sorted in the order in which they were added.
  using Key = std::tuple<std::string, bool, ListenerId>;
  using Listeners = std::map<Key, Listener>;

  /// Returns the removed listener, or a listener without a callback if `id` is not found.
  Listener remove(ListenerId id) {
    const auto entry = by_id.extract(id);
    return entry.empty() ? Listener() : std::move(listeners.extract(entry.mapped()).mapped());
  }

  static inline std::atomic<std::uint64_t> last_id{0};
  EventTarget* target = nullptr;
  std::weak_ptr<EventNode> parent;
  Listeners listeners;
  std::unordered_map<ListenerId, Listeners::iterator> by_id;
};

/// Walks one event down to its target and up again, a listener at a time. A *stop* is the visit to
/// one node in one direction.
class Dispatch {
 public:
  Dispatch(Event event, const std::shared_ptr<EventNode>& target)
      : event_(std::move(event)), data_(*event_.data_), last_(data_.type, false, {}) {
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

  /// Returns the next listener to call, or a listener without a callback at the end.
  EventNode::Listener next() {
    while (!data_.stopped_immediately && (node_ != nullptr || enter_next_stop())) {
      auto& [type, captures, id] = last_;
      const auto found = node_->listeners.upper_bound(last_);
      if (found != node_->listeners.end() && found->first <= std::tie(type, captures, newest_)) {
        id = std::get<ListenerId>(found->first);
        return found->second.options.once ? node_->remove(id) : found->second;
      }
      node_ = nullptr;
    }
    return {};
  }

  const Event& event() const noexcept { return event_; }

 private:
  bool enter_next_stop() {
    const std::size_t depth = path_.size();
    if (data_.stopped || stop_ == (data_.options.bubbles ? 2 * depth : depth + 1)) return false;
    const bool capturing = std::get<bool>(last_) = stop_ < depth;
    const std::size_t height = capturing ? depth - 1 - stop_ : stop_ - depth;
    ++stop_;
    node_ = path_[height].get();
    data_.current_target = path_[height];
    data_.phase = height == 0 ? EventPhase::at_target
                  : capturing ? EventPhase::capturing
                              : EventPhase::bubbling;
    // A listener that is added to this node from now on misses this stop.
    std::get<ListenerId>(last_) = {};
    newest_ = ListenerId{EventNode::last_id.load(std::memory_order_relaxed)};
    return true;
  }

  Event event_;
  Event::Data& data_;
  EventNode::Key last_;
  std::vector<std::shared_ptr<EventNode>> path_;
  std::size_t stop_ = 0;
  EventNode* node_ = nullptr;
  ListenerId newest_{};
};

namespace {

/// Calls one listener each time it runs, with a checkpoint before the next listener.
class QueuedDispatch final : public Microtask, public OnLoopHeap {
 public:
  QueuedDispatch(Event event, const std::shared_ptr<EventNode>& target, Site origin)
      : Microtask(origin), dispatch_(std::move(event), target) {}

  void run() override {
    std::unique_ptr<QueuedDispatch> self(this);
    const EventNode::Listener listener = dispatch_.next();
    if (!listener.callback) return;
    this_core().dispatcher.checkpoint.continue_with(*self.release());
    listener.callback(dispatch_.event());
  }
  void drop() noexcept override { delete this; }

 private:
  Dispatch dispatch_;
};

EventTarget* target_of(const std::weak_ptr<EventNode>& weak) noexcept {
  const auto node = weak.lock();
  return node ? node->target : nullptr;
}

/// As in the DOM, a listener's exception does not reach the code that dispatches. A browser reports
/// it at once, and Node reports it in a `next_tick` callback.
void report_listener_error(Site site) {
  Core& core = this_core();
  if (core.dispatcher.hooks.error && !core.rules.phases) {
    core.dispatcher.hooks.report_error();
    return;
  }
  auto rethrow = [error = std::current_exception()] { std::rethrow_exception(error); };
  core.promises.add_tick(*new CallableMicrotask<decltype(rethrow)>(site, std::move(rethrow)));
}

}  // namespace
}  // namespace detail

Event::Event(std::string type, EventOptions options, std::any detail)
    : data_(std::make_shared<Data>(Data{std::move(type), options, std::move(detail)})) {}

const std::string& Event::type() const noexcept { return data_->type; }
const std::any& Event::detail() const noexcept { return data_->detail; }
EventPhase Event::phase() const noexcept { return data_->phase; }
EventTarget* Event::target() const noexcept { return detail::target_of(data_->target); }
EventTarget* Event::current_target() const noexcept {
  return detail::target_of(data_->current_target);
}
bool Event::default_prevented() const noexcept { return data_->default_prevented; }
void Event::stop_propagation() const noexcept { data_->stopped = true; }
void Event::stop_immediate_propagation() const noexcept { data_->stopped_immediately = true; }
void Event::prevent_default() const noexcept {
  data_->default_prevented = data_->options.cancelable;
}

EventTarget::EventTarget(EventTarget* parent) : node_(std::make_shared<detail::EventNode>()) {
  node_->target = this;
  if (parent != nullptr) node_->parent = parent->node_;
}

EventTarget::~EventTarget() {
  node_->target = nullptr;
  node_->parent.reset();
  node_->by_id.clear();
  std::exchange(node_->listeners, {}).clear();
}

void EventTarget::set_parent(EventTarget* parent) {
  for (const EventTarget* ancestor = parent; ancestor != nullptr; ancestor = ancestor->parent()) {
    if (ancestor == this)
      throw std::invalid_argument("tickloop: an EventTarget cannot be its own ancestor");
  }
  node_->parent = parent != nullptr ? parent->node_ : nullptr;
}

EventTarget* EventTarget::parent() const noexcept { return detail::target_of(node_->parent); }

ListenerId EventTarget::add(std::string type, std::function<void(Event)> listener,
                            ListenerOptions options, Site site) {
  const ListenerId id{detail::EventNode::last_id.fetch_add(1, std::memory_order_relaxed) + 1};
  const auto added =
      node_->listeners.try_emplace({std::move(type), options.capture, id},
                                   detail::EventNode::Listener{std::move(listener), options, site});
  try {
    node_->by_id.emplace(id, added.first);
  } catch (const std::bad_alloc&) {
    node_->listeners.extract(added.first);
    throw;
  }
  return id;
}

bool EventTarget::remove_event_listener(ListenerId id) {
  return node_->remove(id).callback != nullptr;
}

bool EventTarget::dispatch_event(const Event& event) {
  detail::Dispatch dispatch(event, node_);
  // Work that a listener starts belongs to the loop, not to the owner of the dispatching code.
  std::optional<detail::EnteredOwner> no_owner;
  if (detail::current_context != nullptr) no_owner.emplace(detail::loop_owner());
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
  detail::this_core().queues.add(Source::input, detail::TaskInit(std::move(task)), site);
}

}  // namespace tickloop
