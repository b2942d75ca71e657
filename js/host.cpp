#include "host.hpp"

#include <cstdio>
#include <system_error>

#include "embedded.hpp"

namespace script {

Host::Host(HostOptions options)
    : options_(std::move(options)),
      engine_(options_.file, options_.monitors || options_.explains),
      loop(options_.loop),
      shared_(Engine::evaluate("tickloop:host", "({})")) {
  engine_.on_job = [this](Value job, tl::Site site) {
    loop.queue_microtask(callback(std::move(job), {"microtasks", "promise job"}, site), site);
  };
  add_process();
  add_error_hooks();
  add_scheduling(*this);
  add_files(*this);
  add_dom(*this);
#ifdef JS_HAS_FETCH
  add_fetch(*this);
#endif
  for (const auto& [name, source] : embedded::globals)
    Engine::evaluate("tickloop:" + std::string(name), source)({shared_});
}

int Host::run(const std::string& source) {
  shared_.set("source", source);
  if (options_.explains) {
    story.start(loop);
    Engine::trace_lines([this](std::uint32_t line) { story.add_line(line); });
  }
  std::optional<tl::Monitor> monitor;
  if (options_.monitors) monitor.emplace(loop);
  try {
    Engine::evaluate(options_.file, source);
  } catch (const ScriptError& error) {
    report(error);
  }
  try {
    call("loaded");
    if (!Engine::halted()) loop.run();
    call("announceExit");
    loop.checkpoint();
  } catch (const std::exception& error) {
    call("fail", {std::string(error.what())});
  }
  call("exit");
  return status_;
}

void Host::define(const char* name, Engine::Native native) const {
  shared_.set(name, Engine::function(std::move(native)));
}

Value Host::call(const char* name, const std::vector<Value>& arguments) const {
  return shared_.get(name)(arguments);
}

Callback Host::callback(Value function, Story::Item item, tl::Site site) {
  item.line = site.line();
  return {std::move(function),
          options_.explains ? std::make_shared<Story::Waiting>(story, std::move(item)) : nullptr};
}

void Host::halt(int status) {
  if (Engine::halted()) return;
  status_ = status;
  story.end(status == 0 ? "The script has ended"
                        : "The script has ended with status " + std::to_string(status));
  Engine::halt();
  loop.stop();
}

void Host::add_process() {
  using Arguments = Engine::Arguments;
  shared_.set("file", options_.file);
  shared_.set("wholePath", std::filesystem::absolute(options_.file).lexically_normal().string());
  shared_.set("profile", std::string(to_string(options_.loop.profile)));
  define("halt", [this](const Arguments& status) {
    return halt(static_cast<int>(status[0].number())), Value();
  });
  define("write", [this](const Arguments& arguments) {
    const std::string text = arguments[0].text();
    std::FILE* stream = arguments[1].truthy() ? stderr : stdout;
    story.add_output(text);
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
    track_rejection({id, std::move(promise), std::move(reason)}, handled);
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
      } catch (const Rejected& rejected) {
        const bool listens_for_late_handlers =
            call(name, {rejected.reason.thrown, rejected.reason.line, rejected.promise}).truthy();
        if (!listens_for_late_handlers) rejections_.erase(rejected.id);
      }
    };
  };
  loop.on_unhandled_rejection(hook("unhandled"));
  loop.on_rejection_handled(hook("handledLate"));
}

void Host::track_rejection(const Rejected& rejected, bool handled) {
  if (!handled) {
    rejections_.try_emplace(rejected.id, std::make_exception_ptr(rejected));
  } else if (const auto entry = rejections_.extract(rejected.id)) {
    entry.mapped().handled();
  }
}

}  // namespace script
