#include "ordering/interpreter.hpp"

#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <stdexcept>
#include <tickloop/tickloop.hpp>

namespace ordering {
namespace {

namespace tl = tickloop;
using Json = nlohmann::json;
using Value = tl::Promise<int>;

struct Thrown {
  int value;
};

int reason_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Thrown& thrown) {
    return thrown.value;
  }
}

tl::Profile profile_named(const std::string& name) {
  for (const tl::Profile profile : {tl::Profile::browser, tl::Profile::node, tl::Profile::node10}) {
    if (tl::to_string(profile) == name) return profile;
  }
  throw std::invalid_argument("unknown profile " + name);
}

template <class Items, class Show>
std::string joined(const Items& items, const Show& show) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + show(item);
  return text;
}

class Interpreter {
 public:
  explicit Interpreter(tl::LoopOptions options) : loop_(options) {
    elements_.at("middle").set_parent(&elements_.at("outer"));
    elements_.at("inner").set_parent(&elements_.at("middle"));
    loop_.on_unhandled_rejection([] {});
  }

  std::vector<std::string> run_program(const Json& program) {
    run(program, 0);
    loop_.run();
    for (Element* target : clicks_) {
      target->queue_event(click());
      loop_.run();
    }
    return trace_;
  }

 private:
  struct Element : tl::EventTarget {
    tl::Attributes attributes;
  };

  struct Handle {
    tl::CallbackId id;
    /// The op of a `setTimeout` that has not been cleared.
    const Json* timeout = nullptr;
    bool is_referenced = true;
  };

  static tl::Event click() { return tl::Event("click", {.bubbles = true}); }

  /// Runs a body, up to its `return` if it has one.
  void run(const Json& body, int v) {
    for (const Json& op : body) step(op, v);
  }

  void step(const Json& op, int v) {
    const std::string kind = op.at("op");
    if (kind == "log") {
      trace_.push_back(op.at("text"));
    } else if (kind == "logValue") {
      trace_.push_back(op.at("text").get<std::string>() + ":" + std::to_string(v));
    } else if (kind == "throw") {
      throw Thrown{op.at("value")};
    } else if (kind == "return" || schedule(kind, op) || use_handle(kind, op) ||
               use_element(kind, op) || settle(kind, op)) {
      return;
    } else {
      Value made = make_promise(kind, op);
      promises_[op.at("name")] = std::move(made);
    }
  }

  bool schedule(const std::string& kind, const Json& op) {
    const auto body = [this, &op] { run(op.at("body"), 0); };
    const auto delay = [&] { return tl::Milliseconds(op.at("ms").get<double>()); };
    if (kind == "queueMicrotask") {
      loop_.queue_microtask(body);
    } else if (kind == "nextTick") {
      loop_.next_tick(body);
    } else if (kind == "post") {
      loop_.post(body);
    } else if (kind == "setTimeout") {
      start_timeout(op);
    } else if (kind == "setInterval") {
      tl::TimerId& self = intervals_.emplace_back();
      const auto repeat = [this, body, &self, left = op.at("runs").get<int>()]() mutable {
        if (--left == 0) loop_.clear_interval(self);
        body();
      };
      self = loop_.set_interval(repeat, delay());
      handles_[op.at("name")] = {self};
    } else if (kind == "setImmediate") {
      handles_[op.at("name")] = {loop_.set_immediate(body)};
    } else if (kind == "onUncaught") {
      loop_.on_error(body);
    } else if (kind == "beforeExit") {
      loop_.on_before_exit([body, done = false]() mutable {
        if (!std::exchange(done, true)) body();
      });
    } else if (kind == "readFile") {
      io_.read_file("/proc/self/comm", [body](const auto&) { body(); });
    } else if (kind == "onUnhandled") {
      loop_.on_unhandled_rejection(
          [this, &op](const std::exception_ptr& error) { run(op.at("body"), reason_of(error)); });
    } else {
      return false;
    }
    return true;
  }

  void start_timeout(const Json& op) {
    handles_[op.at("name")] = {loop_.set_timeout([this, &op] { run(op.at("body"), 0); },
                                                 tl::Milliseconds(op.at("ms").get<double>())),
                               &op};
  }

  bool use_handle(const std::string& kind, const Json& op) {
    if (!kind.starts_with("clear") && kind != "unref" && kind != "refresh") return false;
    if (!handles_.contains(op.at("name"))) return true;
    Handle& handle = handles_.at(op.at("name"));
    if (kind == "unref") {
      loop_.unref(handle.id);
      handle.is_referenced = false;
      // Node 10 cannot bring an unreferenced timeout back once it has run.
      if (loop_.options().profile == tl::Profile::node10) handle.timeout = nullptr;
    } else if (kind != "refresh") {
      loop_.clear(handle.id);
      handle.timeout = nullptr;
    } else if (refreshes_.insert(&op).second && !loop_.refresh(handle.id) &&
               handle.timeout != nullptr) {
      // JavaScript keeps the callback of a timeout that has run.
      const bool was_referenced = handle.is_referenced;
      start_timeout(*handle.timeout);
      if (!was_referenced) loop_.unref(handle.id);
    }
    return true;
  }

  bool use_element(const std::string& kind, const Json& op) {
    if (!op.contains("target")) return false;
    Element& target = elements_.at(op.at("target"));
    if (kind == "observe") {
      const auto deliver = [this, &op](const tl::MutationRecords& records) {
        run(op.at("body"), static_cast<int>(records.size()));
      };
      observers_.emplace_back(deliver).observe(target.attributes);
    } else if (kind == "mutate") {
      target.attributes.set("data-x", "");
    } else if (kind == "listen") {
      target.add_event_listener("click", [this, &op] { run(op.at("body"), 0); });
    } else if (kind == "dispatch") {
      target.dispatch_event(click());
    } else if (kind == "userClick") {
      clicks_.push_back(&target);
    } else {
      return false;
    }
    return true;
  }

  bool settle(const std::string& kind, const Json& op) {
    if (kind != "resolve" && kind != "reject") return false;
    const tl::Resolver<int>& resolver = resolvers_.at(op.at("name"));
    if (kind == "reject") {
      resolver.reject(Thrown{op.at("value")});
    } else if (op.contains("promise")) {
      resolver.resolve(promise_of(op));
    } else {
      resolver.resolve(op.at("value").get<int>());
    }
    return true;
  }

  Value promise_of(const Json& op) { return promises_.at(op.at("promise")); }

  /// Calls `use` with a handler for `body`, which returns an int or a promise as the body does.
  template <class Use>
  Value with_handler(const Json& body, const Use& use) {
    const Json& last = body.back();
    if (last.at("op") == "return" && last.contains("promise")) {
      return use([this, &body, &last](int v) { return run(body, v), promise_of(last); });
    }
    return use([this, &body, &last](int v) { return run(body, v), last.at("value").get<int>(); });
  }

  Value make_promise(const std::string& kind, const Json& op) {
    const auto on_reason = [](auto handler) {
      return [handler](const std::exception_ptr& error) { return handler(reason_of(error)); };
    };
    if (kind == "resolved") return Value::resolve(op.at("value").get<int>());
    if (kind == "rejected") return Value::reject(Thrown{op.at("value")});
    if (kind == "async") return call_async(op.at("body"));
    if (kind == "newPromise") {
      return Value([&](const tl::Resolver<int>& resolver) {
        resolvers_[op.at("name")] = resolver;
        run(op.at("body"), 0);
      });
    }
    if (kind == "postTask") {
      const std::map<std::string, tl::Priority> priorities{
          {"user-blocking", tl::Priority::user_blocking},
          {"user-visible", tl::Priority::user_visible},
          {"background", tl::Priority::background}};
      return with_handler(op.at("body"), [&](auto handler) -> Value {
        return tl::post_task([handler] { return handler(0); }, priorities.at(op.at("priority")));
      });
    }
    if (op.contains("promises")) return combine(kind, op);
    if (kind != "then" && kind != "catch" && kind != "finally")
      throw std::invalid_argument("unknown op " + kind);

    const Value source = promise_of(op);
    return with_handler(op.at("body"), [&](auto handler) -> Value {
      if (kind == "catch") return source.catch_error(on_reason(handler));
      if (kind == "finally") return source.finally([handler] { return handler(0); });
      if (!op.contains("onRejected")) return source.then(handler);
      return with_handler(op.at("onRejected"), [&](auto other) -> Value {
        return source.then(handler, on_reason(other));
      });
    });
  }

  Value combine(const std::string& kind, const Json& op) {
    std::vector<Value> inputs;
    for (const Json& name : op.at("promises")) inputs.push_back(promises_.at(name));
    const auto log_list = [this, &op](const auto& items, const auto& show) {
      trace_.push_back(op.at("name").get<std::string>() + ":" + joined(items, show));
      return static_cast<int>(items.size());
    };
    if (kind == "race") return tl::race(inputs);
    if (kind == "all") {
      return tl::all(inputs).then([log_list](const std::vector<int>& values) {
        return log_list(values, [](int value) { return std::to_string(value); });
      });
    }
    if (kind == "allSettled") {
      return tl::all_settled(inputs).then(
          [log_list](const std::vector<tl::Settled<int>>& outcomes) {
            return log_list(outcomes, [](const tl::Settled<int>& each) {
              return each.fulfilled() ? std::to_string(*each.value)
                                      : "!" + std::to_string(reason_of(each.reason));
            });
          });
    }
    if (kind != "any") throw std::invalid_argument("unknown op " + kind);
    return tl::any(inputs).catch_error([log_list](const std::exception_ptr& error) -> int {
      try {
        std::rethrow_exception(error);
      } catch (const tl::AggregateError& all) {
        throw Thrown{
            log_list(all.errors, [](const auto& each) { return std::to_string(reason_of(each)); })};
      }
    });
  }

  Value call_async(const Json& body) {
    int v = 0;
    for (const Json& op : body) {
      if (op.at("op") == "yield") {
        co_await tl::scheduler_yield();
        continue;
      }
      if (op.at("op") != "await") {
        step(op, v);
        continue;
      }
      try {
        if (op.contains("promise")) {
          v = co_await promise_of(op);
        } else {
          v = co_await tl::ready(op.at("value").get<int>());
        }
      } catch (const Thrown& thrown) {
        if (!op.contains("onRejected")) throw;
        v = thrown.value;
        run(op.at("onRejected"), v);
      }
    }
    if (body.back().contains("promise")) co_return promise_of(body.back());
    co_return body.back().at("value").get<int>();
  }

  static std::map<std::string, Element> make_elements() {
    std::map<std::string, Element> elements;
    for (const char* name : {"outer", "middle", "inner"}) elements.try_emplace(name);
    return elements;
  }

  tl::Loop loop_;
  tl::Io io_{loop_};
  std::vector<std::string> trace_;
  std::map<std::string, Value> promises_;
  std::map<std::string, tl::Resolver<int>> resolvers_;
  std::map<std::string, Handle> handles_;
  std::set<const Json*> refreshes_;
  std::deque<tl::TimerId> intervals_;
  std::map<std::string, Element> elements_ = make_elements();
  std::deque<tl::MutationObserver> observers_;
  std::vector<Element*> clicks_;
};

}  // namespace

std::vector<std::string> run_case(const Json& test_case, tl::Clock clock) {
  return Interpreter({.profile = profile_named(test_case.at("profile")), .clock = clock})
      .run_program(test_case.at("program"));
}

}  // namespace ordering
