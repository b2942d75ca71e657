// The host's functions for events and mutation observers. tickloop decides who is called and when.
// The listeners themselves stay in JavaScript, where the collector can see them.
#include "host.hpp"

namespace script {
namespace {

using Arguments = Engine::Arguments;

struct Node {
  tl::EventTarget target;
  tl::Attributes attributes;
};

/// How the script tells the targets of records apart.
Value key_of(const tl::Attributes* attributes) {
  return reinterpret_cast<std::uintptr_t>(attributes);
}

Value to_script(const tl::MutationRecords& records) {
  std::vector<Value> list;
  for (const tl::MutationRecord& record : records) {
    list.push_back(Value::array({key_of(record.target), record.name,
                                 record.old_value ? Value(*record.old_value) : Value()}));
  }
  return Value::array(list);
}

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

  host.define("makeObserver", [&host](const Arguments& key) {
    const auto deliver = [&host, key = key[0].number()](const tl::MutationRecords& records) {
      host.call("deliverRecords", {key, to_script(records)});
    };
    return Value::owning(std::make_shared<tl::MutationObserver>(deliver, Engine::caller()));
  });
  host.define("observe", [](const Arguments& arguments) {
    tl::Attributes& attributes = arguments[1].owned<Node>().attributes;
    return arguments[0].owned<tl::MutationObserver>().observe(attributes), key_of(&attributes);
  });
  host.define("takeRecords", [](const Arguments& observer) {
    return to_script(observer[0].owned<tl::MutationObserver>().take_records());
  });
  host.define("disconnect", [](const Arguments& observer) {
    return observer[0].owned<tl::MutationObserver>().disconnect(), Value();
  });
}

}  // namespace

void add_dom(Host& host) {
  add_events(host);
  add_observers(host);
}

}  // namespace script
