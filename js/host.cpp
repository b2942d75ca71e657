#include "host.hpp"

#include <unistd.h>
#include <cstdio>
#include <system_error>
#include <thread>

#include "embedded.hpp"

namespace script {

Host::Host(HostOptions options)
    : options_(std::move(options)),
      engine_(options_.file, options_.monitors || options_.explains),
      loop(options_.loop),
      shared_(Engine::evaluate("tickloop:host", "({})")) {
  engine_.on_job = [this](Engine::Job job, tl::Site site) {
    if (!options_.explains) return loop.queue_microtask(std::move(job), site);
    const auto run = [this, job = std::move(job),
                      item = story.show({"microtasks", "promise job", site.line()})] {
      story.begin(item);
      job();
    };
    loop.queue_microtask(run, site);
  };
  add_story();
  add_scripts();
  add_process();
  add_error_hooks();
  add_scheduling(*this);
  add_files(*this);
#ifdef JS_HAS_FETCH
  add_fetch(*this);
#endif
}

int Host::run(const std::string& source) {
  shared_.set("source", source);
  for (const auto& [name, code] : embedded::globals)
    Engine::evaluate("tickloop:" + std::string(name), code)({shared_});
  if (options_.explains) story.start(loop);
  std::optional<tl::Monitor> monitor;
  if (options_.monitors) monitor.emplace(loop);
  // SpiderMonkey reads the clock twice for each call from outside JavaScript, so all runs inside
  // one.
  const Value run_all =
      Engine::function([this](const Arguments&) { return run_to_end(), Value(); });
  Engine::evaluate("tickloop:run", "(run) => { run(); }")({run_all});
  return status_;
}

void Host::run_to_end() {
  bool starts_slowly = false;
  try {
    starts_slowly = call("prepare").truthy();
    call("main");
  } catch (const ScriptError& error) {
    report(error);
  }
  try {
    loop.checkpoint();
    // Node needs more than a millisecond to get from a script to its first turn, so a timer of 1 ms
    // is due by then.
    constexpr std::chrono::milliseconds start_up(1);
    if (starts_slowly)
      options_.loop.clock == tl::Clock::simulated ? loop.advance(start_up)
                                                  : std::this_thread::sleep_for(start_up);
    if (!Engine::halted()) loop.run();
    call("ranOut");
    loop.checkpoint();
  } catch (const std::exception& error) {
    call("fail", {std::string(error.what())});
  }
  call("exit");
}

void Host::define(const char* name, Engine::Native native) const {
  shared_.set(name, Engine::function(std::move(native)));
}

Value Host::call(const char* name, std::initializer_list<Value> arguments) const {
  return shared_.get(name)(arguments);
}

void Host::halt(int status) {
  if (Engine::halted()) return;
  status_ = status;
  story.end(status == 0 ? "The script has ended"
                        : "The script has ended with status " + std::to_string(status));
  Engine::halt();
  loop.stop();
}

void Host::add_story() {
  const auto item_in = [](const Value& number) {
    return static_cast<std::size_t>(number.number());
  };
  const auto line_in = [](const Value& number) {
    return static_cast<std::uint32_t>(number.number());
  };
  shared_.set("explains", Value::boolean(options_.explains));
  define("trace", [this](const Arguments&) {
    Engine::trace_lines(
        [this](std::uint32_t line, bool resumes) { story.add_line(line, resumes); });
    return Value();
  });
  define("show", [=, this](const Arguments& arguments) {
    const auto& [queue, label, delay, line, unused] = arguments;
    return Value(story.show({queue.text(), label.text(),
                             line.is_undefined() ? Engine::caller().line() : line_in(line),
                             delay.is_undefined() ? std::nullopt : std::optional(delay.number())}));
  });
  define("showAgain",
         [=, this](const Arguments& item) { return Value(story.show_again(item_in(item[0]))); });
  define("begin",
         [=, this](const Arguments& item) { return story.begin(item_in(item[0])), Value(); });
  define("hide",
         [=, this](const Arguments& item) { return story.hide(item_in(item[0])), Value(); });
  define("showError", [=, this](const Arguments& error) {
    return story.add_error(line_in(error[0]), error[1].text()), Value();
  });
}

void Host::add_scripts() {
  define("evaluate", [](const Arguments& script) {
    return Engine::evaluate(script[0].text(), script[1].text());
  });
  define("compileModule", [](const Arguments& module) {
    return Engine::compile_module(module[0].text(), module[1].text(), module[2]);
  });
  define("evaluateModule",
         [](const Arguments& module) { return Engine::evaluate_module(module[0]); });
  define("namespaceOf", [](const Arguments& module) { return Engine::namespace_of(module[0]); });
  define("setModuleHooks", [](const Arguments& hooks) {
    return Engine::set_module_hooks(hooks[0], hooks[1], hooks[2]), Value();
  });
  define("lineOf", [](const Arguments& error) { return Value(Engine::line_of(error[0])); });
  // A `catch` in JavaScript would not know the line of a thrown value that is no `Error`.
  define("attempt", [](const Arguments& work) {
    try {
      return work[0](), Value();
    } catch (const ScriptError& error) {
      return Value::array({error.thrown, error.line});
    }
  });
}

void Host::add_process() {
  std::vector<Value> variables;
  for (char** each = environ; *each != nullptr; ++each) variables.emplace_back(std::string(*each));
  shared_.set("environment", Value::array(variables));
  shared_.set("arguments", Value::array({options_.arguments.begin(), options_.arguments.end()}));
  shared_.set("pid", getpid());
  shared_.set("directory", std::filesystem::current_path().string());
  shared_.set("file", options_.file);
  shared_.set("wholePath", std::filesystem::absolute(options_.file).lexically_normal().string());
  shared_.set("profile", std::string(to_string(options_.loop.profile)));
  define("halt", [this](const Arguments& status) {
    return halt(static_cast<int>(status[0].number())), Value();
  });
  define("write", [this](const Arguments& arguments) {
    const std::string text = arguments[0].text();
    std::FILE* stream = arguments[1].truthy() ? stderr : stdout;
    story.add_output(text, stream == stderr);
    if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() ||
        std::fflush(stream) != 0) {
      std::perror("tickloop-js: cannot write the output");
      halt(1);
    }
    return Value();
  });
  define("promiseOutcome",
         [](const Arguments& promise) { return Value::array(promise[0].promise_outcome()); });
  define("clone", [](const Arguments& value) { return value[0].structured_clone(); });
  loop.on_before_exit([this] { call("beforeExit"); });
}

void Host::report(const ScriptError& error) const { call("uncaught", {error.thrown, error.line}); }

void Host::add_error_hooks() {
  engine_.on_rejection = [this](std::uint64_t id, Value promise, ScriptError reason, bool handled) {
    track_rejection(id, {std::move(promise), std::move(reason)}, handled);
  };
  // What is not a script's goes on, and leaves `run`.
  loop.on_error([this](const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const ScriptError& thrown) {
      report(thrown);
    }
  });
  const auto hook = [this](const char* name) {
    return [this, name](const std::exception_ptr& reason) {
      try {
        std::rethrow_exception(reason);
      } catch (const std::shared_ptr<Rejected>& details) {
        const Rejected rejected = std::exchange(*details, {});
        call(name, {rejected.reason.thrown, rejected.reason.line, rejected.promise});
      }
    };
  };
  loop.on_unhandled_rejection(hook("unhandled"));
  loop.on_rejection_handled(hook("handledLate"));
}

void Host::track_rejection(std::uint64_t id, Rejected rejected, bool handled) {
  if (!handled) {
    const auto details = std::make_shared<Rejected>(std::move(rejected));
    rejections_.try_emplace(
        id, Rejection{details, tl::ForeignRejection(std::make_exception_ptr(details))});
  } else if (const auto entry = rejections_.extract(id)) {
    *entry.mapped().details = std::move(rejected);
    entry.mapped().report.handled();
  }
}

}  // namespace script
