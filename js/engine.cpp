#include "engine.hpp"

#include <js/CompilationAndEvaluation.h>
#include <js/ContextOptions.h>
#include <js/Debug.h>
#include <js/Initialization.h>
#include <js/Object.h>
#include <js/Promise.h>
#include <js/SavedFrameAPI.h>
#include <js/Stack.h>
#include <jsfriendapi.h>
#include <cstdio>
#include <deque>
#include <optional>
#include <stdexcept>

#include "spidermonkey.hpp"

namespace script {
namespace {

std::deque<Engine::Native> natives;

/// Has the collector trace the slots as roots.
struct SlotRoots {
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): the collector calls it so
  void trace(JSTracer* tracer) { Slots::trace(tracer); }
};

// It runs in a realm of its own, as SpiderMonkey's debugger must. A hook that gives null ends the
// script.
constexpr std::string_view line_tracer = R"js((debuggee, script, onLine) => {
  const tracer = new Debugger(debuggee);
  tracer.onEnterFrame = (frame) => {
    if (frame.script?.url !== script) return;
    // A generator keeps its frame, and with it the hook.
    const resumes = frame.onStep !== undefined && (frame.script.isAsyncFunction || frame.script.isModule);
    let line = resumes ? frame.script.getOffsetMetadata(frame.offset).lineNumber : 0;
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
    return !resumes || onLine(line, true) ? undefined : null;
  };
  return tracer;
})js";

JSObject* make_global(const JS::RealmOptions& options = JS::RealmOptions()) {
  static constexpr JSClass global_class{"global", JSCLASS_GLOBAL_FLAGS, &JS::DefaultGlobalClassOps};
  JSObject* global =
      JS_NewGlobalObject(context(), &global_class, nullptr, JS::FireOnNewGlobalHook, options);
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
    if (keep(JS::StringValue(file)).text() == shared.script) return line;
  }
  return 0;
}

std::uint32_t running_line() {
  JS::RootedObject stack(context());
  return JS::CaptureCurrentStack(context(), &stack, JS::StackCapture(JS::MaxFrames(16)))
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
  return file == shared.script ? report->lineno : 0;
}

tl::Site site_at(std::uint32_t line) {
  return line != 0 ? tl::Site::intern(shared.script_as_given, line) : tl::Site();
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

std::string name_for_engine(std::string_view file) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string name;
  for (const char letter : file) {
    const auto byte = static_cast<unsigned char>(letter);
    name +=
        byte > 127 ? std::string{'%', digits[byte / 16], digits[byte % 16]} : std::string{letter};
  }
  return name;
}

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
    shared.context = made;
    JS_SetNativeStackQuota(made, stack_bytes);
    JS::ContextOptionsRef(made).setAsyncStack(shared.finds_sites);
    JS::SetJobQueue(made, this);
    JS::SetPromiseRejectionTrackerCallback(made, track_rejection, &engine);
    if (!JS::InitSelfHostedCode(made)) throw std::runtime_error("SpiderMonkey could not start");
    roots_.emplace(made);
    realm_.emplace(made, make_global());
  }

  ~State() override {
    realm_.reset();
    roots_.reset();
    JS_DestroyContext(context());
    JS_ShutDown();
  }

  // This global is all that the engine remembers for each promise handler, so a scheduling context
  // is one.
  JSObject* getIncumbentGlobal(JSContext* /*context*/) override {
    return raw(shared.held.scheduling_context).isObject()
               ? object_of(shared.held.scheduling_context)
               : nullptr;
  }
  bool enqueuePromiseJob(JSContext* /*context*/, JS::HandleObject /*promise*/, JS::HandleObject job,
                         JS::HandleObject made_at, JS::HandleObject global) override {
    return guarded([&] {
      const std::uint32_t line = made_at != nullptr ? line_in(made_at) : 0;
      engine_.on_job({keep(JS::ObjectValue(*job)),
                      global != nullptr ? keep(JS::ObjectValue(*global)) : Value()},
                     line != 0 ? site_at(line) : caller());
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
  std::optional<JS::PersistentRooted<SlotRoots>> roots_;
  std::optional<JSAutoRealm> realm_;
};

Engine::Engine(std::string script, bool finds_sites) {
  shared.script = name_for_engine(script);
  shared.script_as_given = std::move(script);
  shared.finds_sites = finds_sites;
  state_ = std::make_unique<State>(*this);
}

Engine::~Engine() {
  natives.clear();
  shared.held = {};
  if (!Slots::any_in_use()) return;
  static_cast<void>(
      std::fputs("tickloop-js: a JavaScript value has outlived the engine\n", stderr));
  std::abort();
}

Value Engine::evaluate(const std::string& file, std::string_view source) {
  Source code(file, source);
  JS::RootedValue result(context());
  if (!JS::Evaluate(context(), code.options, code.text, &result) && !halted()) throw_pending();
  return keep(result);
}

Value Engine::function(Native native) {
  JSObject* made = JS_GetFunctionObject(
      checked(js::NewFunctionWithReserved(context(), call_native, 0, 0, nullptr)));
  js::SetFunctionNativeReserved(made, 0,
                                JS::PrivateValue(&natives.emplace_back(std::move(native))));
  return keep(JS::ObjectValue(*made));
}

tl::Site Engine::caller() { return shared.finds_sites ? site_at(running_line()) : tl::Site(); }

std::uint32_t Engine::line_of(const Value& thrown) {
  return line_of_error(JS::RootedValue(context(), raw(thrown)));
}

Value Engine::make_context(const Value& state) {
  JS::RealmOptions options;
  options.creationOptions().setExistingCompartment(JS::CurrentGlobalOrNull(context()));
  JSObject* global = make_global(options);
  JS::SetReservedSlot(global, 0, raw(state));
  return keep(JS::ObjectValue(*global));
}

Value Engine::enter_context(Value context) noexcept {
  return std::exchange(shared.held.scheduling_context, std::move(context));
}

Value Engine::state_of_context() {
  const Value& current = shared.held.scheduling_context;
  return current.is_undefined() ? Value() : keep(JS::GetReservedSlot(object_of(current), 0));
}

void Engine::Job::operator()() const {
  if (shared.halted) return;
  JSContext* engine = script::context();
  if (!context.is_undefined()) shared.held.scheduling_context = context;
  JS::RootedValue result(engine);
  const bool succeeded =
      JS::Call(engine, JS::UndefinedHandleValue, JS::RootedValue(engine, raw(function)),
               JS::HandleValueArray::empty(), &result);
  if (!context.is_undefined()) shared.held.scheduling_context = {};
  if (!succeeded && !shared.halted) throw_pending();
}

void Engine::trace_lines(std::function<void(std::uint32_t, bool)> on_line) {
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
    on_line(static_cast<std::uint32_t>(arguments[0].number()), arguments[1].truthy());
    return Value::boolean(true);
  });
  shared.held.debugger = keep(tracer)(
      {keep(JS::ObjectValue(*JS::CurrentGlobalOrNull(engine))), shared.script, report});
}

void Engine::halt() noexcept { shared.halted = true; }

bool Engine::halted() noexcept { return shared.halted; }

}  // namespace script
