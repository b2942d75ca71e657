#include "engine.hpp"

#include <js/CompilationAndEvaluation.h>
#include <js/ContextOptions.h>
#include <js/Debug.h>
#include <js/Initialization.h>
#include <js/Promise.h>
#include <js/SavedFrameAPI.h>
#include <js/SourceText.h>
#include <js/Stack.h>
#include <jsfriendapi.h>
#include <cstdio>
#include <deque>
#include <optional>
#include <stdexcept>

#include "spidermonkey.hpp"

namespace script {
namespace {

struct Shared {
  JSContext* context = nullptr;
  std::string script;
  bool finds_sites = false;
  bool halted = false;
  std::deque<Engine::Native> natives;
  Value debugger;
};

Shared& shared() noexcept {
  static Shared only;
  return only;
}

// It runs in a realm of its own, as SpiderMonkey's debugger must. A hook that gives null ends the
// script.
constexpr std::string_view line_tracer = R"js((debuggee, script, onLine) => {
  const tracer = new Debugger(debuggee);
  tracer.onEnterFrame = (frame) => {
    if (frame.script?.url !== script) return;
    let line = 0;
    let offset = -1;
    let silentLoops = 0;
    frame.onStep = () => {
      const { lineNumber, isStepStart } = frame.script.getOffsetMetadata(frame.offset);
      if (frame.offset <= offset) {
        line = 0;
        silentLoops++;
      }
      offset = frame.offset;
      // An empty loop has no statement to stop at.
      if (silentLoops < 2 && (!isStepStart || lineNumber === line)) return;
      silentLoops = 0;
      line = lineNumber;
      return onLine(line) ? undefined : null;
    };
  };
  return tracer;
})js";

JSObject* make_global() {
  static constexpr JSClass global_class{"global", JSCLASS_GLOBAL_FLAGS, &JS::DefaultGlobalClassOps};
  JSObject* global = JS_NewGlobalObject(context(), &global_class, nullptr, JS::FireOnNewGlobalHook,
                                        JS::RealmOptions());
  if (global == nullptr) throw std::runtime_error("SpiderMonkey could not start");
  return global;
}

/// The innermost in the user's script, or 0. `stack` may be null.
std::uint32_t line_in(JSObject* stack) {
  JSContext* engine = context();
  JS::RootedString file(engine);
  for (JS::RootedObject frame(engine, stack); frame != nullptr;
       JS::GetSavedFrameParent(engine, nullptr, frame, &frame)) {
    std::uint32_t line = 0;
    JS::GetSavedFrameLine(engine, nullptr, frame, &line);
    JS::GetSavedFrameSource(engine, nullptr, frame, &file);
    if (keep(JS::StringValue(file)).text() == shared().script) return line;
  }
  return 0;
}

std::uint32_t running_line() {
  JS::RootedObject stack(context());
  return JS::CaptureCurrentStack(context(), &stack, JS::StackCapture(JS::MaxFrames(8)))
             ? line_in(stack)
             : 0;
}

/// Where an `Error` was made, or else 0.
std::uint32_t line_of_error(JS::HandleValue thrown) {
  if (!thrown.isObject()) return 0;
  const JS::RootedObject error(context(), &thrown.toObject());
  if (const std::uint32_t line = line_in(JS::ExceptionStackOrNull(error)); line != 0) return line;
  // A syntax error has no stack.
  const JSErrorReport* report = JS_ErrorFromException(context(), error);
  if (report == nullptr || !report->filename) return 0;
#if MOZJS_MAJOR_VERSION >= 128
  const char* file = report->filename.c_str();
#else
  const char* file = report->filename;
#endif
  return file == shared().script ? report->lineno : 0;
}

tl::Site site_at(std::uint32_t line) {
  return line != 0 ? tl::Site::intern(shared().script, line) : tl::Site();
}

/// For a call from the engine: says false, as it wants, if `work` has thrown.
template <class F>
bool guarded(const F& work) noexcept {
  try {
    work();
    return !shared().halted;
  } catch (const ScriptError& error) {
    JS_SetPendingException(context(), JS::RootedValue(context(), raw(error.thrown)));
  } catch (const std::exception& error) {
    JS_ReportErrorUTF8(context(), "%s", error.what());
  } catch (const Halted&) {
    return false;
  }
  return false;
}

bool call_native(JSContext* /*context*/, unsigned count, JS::Value* values) {
  const JS::CallArgs call = JS::CallArgsFromVp(count, values);
  return guarded([&] {
    Engine::Arguments arguments;
    for (unsigned index = 0; index < arguments.size(); ++index)
      arguments.at(index) = keep(call.get(index));
    const auto& native = *static_cast<const Engine::Native*>(
        js::GetFunctionNativeReserved(&call.callee(), 0).toPrivate());
    call.rval().set(raw(native(arguments)));
  });
}

}  // namespace

JSContext* context() noexcept { return shared().context; }

void throw_pending() {
  JS::ExceptionStack pending(context());
  // NOLINTBEGIN(hicpp-exception-baseclass): a script may throw anything
  if (!JS_IsExceptionPending(context()) || !JS::StealPendingExceptionStack(context(), &pending))
    throw Halted();
  const std::uint32_t line = line_in(pending.stack());
  throw ScriptError{keep(pending.exception()),
                    line != 0 ? line : line_of_error(pending.exception())};
  // NOLINTEND(hicpp-exception-baseclass)
}

/// The loop is the queue of promise jobs, so this keeps none.
class Engine::State final : public JS::JobQueue {
 public:
  explicit State(Engine& engine) : engine_(engine) {
    constexpr std::uint32_t heap_bytes = 1U << 31;
    constexpr std::size_t stack_bytes = 1U << 20;
    JSContext* made = JS_Init() ? JS_NewContext(heap_bytes) : nullptr;
    if (made == nullptr) throw std::runtime_error("SpiderMonkey could not start");
    shared().context = made;
    JS_SetNativeStackQuota(made, stack_bytes);
    JS::ContextOptionsRef(made).setAsyncStack(shared().finds_sites);
    JS::SetJobQueue(made, this);
    JS::SetPromiseRejectionTrackerCallback(made, track_rejection, &engine);
    if (!JS::InitSelfHostedCode(made) || !JS_AddExtraGCRootsTracer(made, trace_roots, nullptr))
      throw std::runtime_error("SpiderMonkey could not start");
    realm_.emplace(made, make_global());
  }

  ~State() override {
    realm_.reset();
    JS_DestroyContext(context());
    JS_ShutDown();
  }

  JSObject* getIncumbentGlobal(JSContext* engine) override {
    return JS::CurrentGlobalOrNull(engine);
  }
  bool enqueuePromiseJob(JSContext* /*context*/, JS::HandleObject /*promise*/, JS::HandleObject job,
                         JS::HandleObject made_at, JS::HandleObject /*global*/) override {
    return guarded([&] {
      const std::uint32_t line = line_in(made_at);
      engine_.on_job(keep(JS::ObjectValue(*job)), line != 0 ? site_at(line) : caller());
    });
  }
  void runJobs(JSContext* /*context*/) override {}
  [[nodiscard]] bool empty() const override { return true; }
#if MOZJS_MAJOR_VERSION >= 128
  [[nodiscard]] bool isDrainingStopped() const override { return false; }
#endif

 private:
  js::UniquePtr<SavedJobQueue> saveJobQueue(JSContext* /*context*/) override {
    return js::MakeUnique<SavedJobQueue>();
  }

  static void trace_roots(JSTracer* tracer, void* /*data*/) {
    for (Root* root : Root::all()) JS::TraceEdge(tracer, &root->value, "a value of the host's");
  }

  static void track_rejection(JSContext* /*context*/, bool /*muted*/, JS::HandleObject promise,
                              JS::PromiseRejectionHandlingState state, void* engine) {
    guarded([&] {
      const JS::RootedValue reason(context(), JS::GetPromiseResult(promise));
      const std::uint32_t line = line_of_error(reason);
      static_cast<Engine*>(engine)->on_rejection(
          JS::GetPromiseID(promise), keep(JS::ObjectValue(*promise)),
          {keep(reason), line != 0 ? line : running_line()},
          state == JS::PromiseRejectionHandlingState::Handled);
    });
  }

  Engine& engine_;
  std::optional<JSAutoRealm> realm_;
};

Engine::Engine(std::string script, bool finds_sites) {
  shared().script = std::move(script);
  shared().finds_sites = finds_sites;
  state_ = std::make_unique<State>(*this);
}

Engine::~Engine() {
  shared().natives.clear();
  shared().debugger = {};
  if (Root::all().empty()) return;
  static_cast<void>(
      std::fputs("tickloop-js: a JavaScript value has outlived the engine\n", stderr));
  std::abort();
}

Value Engine::evaluate(const std::string& file, std::string_view source) {
  JS::CompileOptions options(context());
  options.setFileAndLine(file.c_str(), 1);
  JS::SourceText<mozilla::Utf8Unit> text;
  checked(text.init(context(), source.data(), source.size(), JS::SourceOwnership::Borrowed));
  JS::RootedValue result(context());
  if (!JS::Evaluate(context(), options, text, &result) && !halted()) throw_pending();
  return keep(result);
}

Value Engine::function(Native native) {
  JSObject* made = JS_GetFunctionObject(
      checked(js::NewFunctionWithReserved(context(), call_native, 0, 0, nullptr)));
  js::SetFunctionNativeReserved(
      made, 0, JS::PrivateValue(&shared().natives.emplace_back(std::move(native))));
  return keep(JS::ObjectValue(*made));
}

tl::Site Engine::caller() { return shared().finds_sites ? site_at(running_line()) : tl::Site(); }

void Engine::trace_lines(std::function<void(std::uint32_t)> on_line) {
  JSContext* engine = context();
  JS::RootedValue tracer(engine);
  {
    const JS::RootedObject global(engine, make_global());
    const JSAutoRealm inside(engine, global);
    checked(JS_DefineDebuggerObject(engine, global));
    tracer = raw(evaluate("tickloop:tracer", line_tracer));
  }
  checked(JS_WrapValue(engine, &tracer));
  const Value report = function([on_line = std::move(on_line)](const Arguments& arguments) {
    on_line(static_cast<std::uint32_t>(arguments[0].number()));
    return Value::boolean(true);
  });
  shared().debugger = keep(tracer)(
      {keep(JS::ObjectValue(*JS::CurrentGlobalOrNull(engine))), shared().script, report});
}

void Engine::halt() noexcept { shared().halted = true; }

bool Engine::halted() noexcept { return shared().halted; }

}  // namespace script
