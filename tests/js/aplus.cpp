// Runs a script with `tl::Promise` at hand, for the Promises/A+ suite. aplus.js is the adapter.
// Usage: promises-aplus SCRIPT SUITE_FOLDER
#include <cstdio>
#include <fstream>
#include <sstream>

#include "host.hpp"

namespace {

namespace tl = tickloop;
using script::Engine;
using script::Value;

std::string content_of(const std::string& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// The script knows a promise by its place here.
struct Promises {
  std::vector<tl::Deferred<Value>> all;

  const tl::Deferred<Value>& at(const Value& number) const {
    return all.at(static_cast<std::size_t>(number.number()));
  }
  Value add(tl::Deferred<Value> made) {
    all.push_back(std::move(made));
    return all.size() - 1;
  }

  /// A handler gives [value], or [undefined, promise] for one to adopt.
  tl::Promise<Value> follow(const Value& result) const {
    return result.get("length").number() == 1 ? tl::Promise<Value>::resolve(result.get("0"))
                                              : at(result.get("1")).promise;
  }

  Value then(const Engine::Arguments& arguments) {
    const auto& [source, on_value, on_reason, unused, unused_too] = arguments;
    const auto fulfilled = [this, handler = on_value](const Value& value) {
      return follow(handler({value}));
    };
    const auto rejected = [this, handler = on_reason](const std::exception_ptr& reason) {
      try {
        std::rethrow_exception(reason);
      } catch (const script::ScriptError& error) {
        return follow(handler({error.thrown}));
      }
    };
    const tl::Promise<Value> promise = at(source).promise;
    if (!on_value.truthy()) return add({promise.catch_error(rejected)});
    return add({on_reason.truthy() ? promise.then(fulfilled, rejected) : promise.then(fulfilled)});
  }
};

int run(const std::string& file, const std::string& suite) {
  script::Host host(
      {.file = file, .loop = {.profile = tl::Profile::node, .clock = tl::Clock::simulated}});
  host.loop.on_unhandled_rejection([] {});
  host.loop.on_rejection_handled([] {});
  Promises promises;
  const Value native = Engine::evaluate("adapter", "globalThis.native = {}");
  const auto define = [&](const char* name, Engine::Native function) {
    native.set(name, Engine::function(std::move(function)));
  };
  native.set("suite", suite);
  define("read", [](const Engine::Arguments& name) { return Value(content_of(name[0].text())); });
  define("make",
         [&](const Engine::Arguments&) { return promises.add(tl::with_resolvers<Value>()); });
  define("then", [&](const Engine::Arguments& arguments) { return promises.then(arguments); });
  define("resolve", [&](const Engine::Arguments& arguments) {
    const tl::Resolver<Value> resolver = promises.at(arguments[0]).resolver;
    if (arguments[1].get("length").number() == 1)
      return resolver.resolve(arguments[1].get("0")), Value();
    return resolver.resolve(promises.follow(arguments[1])), Value();
  });
  define("reject", [&](const Engine::Arguments& arguments) {
    return promises.at(arguments[0]).resolver.reject(script::ScriptError{arguments[1]}), Value();
  });
  return host.run(content_of(file));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv, argv + argc);
    return run(arguments.at(1), arguments.at(2));
  } catch (...) {
    static_cast<void>(std::fputs("usage: promises-aplus SCRIPT SUITE_FOLDER\n", stderr));
    return 2;
  }
}
