// The host's functions for events and mutation observers. tickloop decides who is called and when.
// The listeners themselves stay in JavaScript, where the collector can see them.
#include <map>

#include "host.hpp"

namespace script {
namespace {

using Arguments = Engine::Arguments;

struct Node {
  tl::EventTarget target;
  tl::Attributes attributes;
};

/// It lives for as long as it observes.
struct Observer {
  tl::MutationObserver observer;
  std::map<const tl::Attributes*, Value> elements;

  [[nodiscard]] Value to_script(const tl::MutationRecords& records) const {
    std::vector<Value> list;
    list.reserve(records.size());
    for (const tl::MutationRecord& record : records) {
      list.push_back(Value::array({elements.at(record.target), record.name,
                                   record.old_value ? Value(*record.old_value) : Value()}));
    }
    return Value::array(list);
  }
};

struct Dispatched {
  Value event;
  /// Only for a user's click, which waits in a queue.
  std::shared_ptr<Story::Waiting> waiting;
};

void add_events(Host& host) {
  host.define("makeNode", [](const Arguments&) { return Value::owning(std::make_shared<Node>()); });
  host.define("setParent", [](const Arguments& nodes) {
    return nodes[0].owned<Node>().target.set_parent(&nodes[1].owned<Node>().target), Value();
  });
  host.define("listen", [&](const Arguments& arguments) {
    const auto& [node, type, key, capture, unused] = arguments;
    const auto deliver = [&host, key = key.number()](const tl::Event& event) {
      const auto& dispatched = std::any_cast<const Dispatched&>(event.detail());
      if (dispatched.waiting) dispatched.waiting->begin();
      const auto pass_stops_on = [&] {
        const double stopped = host.call("howStopped", {dispatched.event}).number();
        if (stopped >= 1) event.stop_propagation();
        if (stopped >= 2) event.stop_immediate_propagation();
      };
      try {
        host.call("deliver", {dispatched.event, key, static_cast<int>(event.phase())});
      } catch (const ScriptError&) {
        pass_stops_on();
        throw;
      }
      pass_stops_on();
    };
    return Value(static_cast<double>(node.owned<Node>().target.add_event_listener(
        type.text(), deliver, {.capture = capture.truthy()}, Engine::caller())));
  });
  host.define("unlisten", [](const Arguments& arguments) {
    return Value::boolean(arguments[0].owned<Node>().target.remove_event_listener(
        static_cast<tl::ListenerId>(arguments[1].number())));
  });
  host.define("dispatch", [&](const Arguments& arguments) {
    const auto& [node, event, type, bubbles, by_user] = arguments;
    tl::EventTarget& target = node.owned<Node>().target;
    if (by_user.truthy()) {
      const tl::Site site = Engine::caller();
      target.queue_event(
          tl::Event(
              type.text(), {bubbles.truthy()},
              Dispatched{event, host.callback({}, {"input", "a user's click"}, site).waiting}),
          site);
    } else {
      target.dispatch_event(tl::Event(type.text(), {bubbles.truthy()}, Dispatched{event}));
    }
    return Value();
  });
}

void add_observers(Host& host) {
  host.define("getAttribute", [](const Arguments& arguments) {
    const std::optional<std::string> value =
        arguments[0].owned<Node>().attributes.get(arguments[1].text());
    return value ? Value(*value) : Value();
  });
  host.define("setAttribute",
              [&host, shown = std::weak_ptr<Story::Waiting>()](const Arguments& arguments) mutable {
                const auto& [node, name, value, is_observed, unused] = arguments;
                const tl::Site site = Engine::caller();
                // For a story, this microtask stands just ahead of the one that delivers the
                // records.
                if (is_observed.truthy() && shown.expired()) {
                  const auto waiting =
                      host.callback({}, {"microtasks", "MutationObserver"}, site).waiting;
                  if (waiting) host.loop.queue_microtask([waiting] { waiting->begin(); }, site);
                  shown = waiting;
                }
                tl::Attributes& attributes = node.owned<Node>().attributes;
                value.root() != nullptr ? attributes.set(name.text(), value.text(), site)
                                        : attributes.remove(name.text(), site);
                return Value();
              });

  const auto observers = std::make_shared<std::map<double, std::shared_ptr<Observer>>>();
  host.define("observe", [observers](const Arguments& arguments) {
    const auto& [key, callback, node, element, unused] = arguments;
    std::shared_ptr<Observer>& entry = (*observers)[key.number()];
    if (!entry) {
      const auto deliver = [&entry, callback = callback](const tl::MutationRecords& records) {
        callback({entry->to_script(records)});
      };
      entry = std::make_shared<Observer>(Observer{tl::MutationObserver(deliver, Engine::caller())});
    }
    entry->observer.observe(node.owned<Node>().attributes);
    entry->elements[&node.owned<Node>().attributes] = element;
    return Value();
  });
  host.define("takeRecords", [observers](const Arguments& key) {
    const auto found = observers->find(key[0].number());
    return found != observers->end()
               ? found->second->to_script(found->second->observer.take_records())
               : Value::array({});
  });
  host.define("disconnect", [observers](const Arguments& key) {
    return observers->erase(key[0].number()), Value();
  });
}

}  // namespace

void add_dom(Host& host) {
  add_events(host);
  add_observers(host);
}

}  // namespace script
