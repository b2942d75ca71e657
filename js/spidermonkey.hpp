// What the engine's files share of SpiderMonkey's API.
#pragma once

#include <js/CompileOptions.h>
#include <js/SourceText.h>
#include <jsapi.h>

#include "engine.hpp"

namespace script {

/// Every value that the host holds. A `Value` is an index into this, and allocates nothing.
class Slots {
 public:
  static Value keep(const JS::Value& value);
  static JS::Value raw(const Value& value) noexcept { return all[value.slot_].value; }
  static bool any_in_use() noexcept { return free.size() + 1 != all.size(); }
  /// A minor collection sees only the slots that were written since the last one, so that a
  /// million waiting callbacks cost it nothing.
  static void trace(JSTracer* tracer);

 private:
  friend class Value;

  struct Slot {
    JS::Value value;
    std::uint32_t references = 0;
    bool is_young = false;
  };

  /// The first is `undefined`.
  static std::vector<Slot> all;
  static inline std::vector<std::uint32_t> free;
  static inline std::vector<std::uint32_t> young;
};

inline std::vector<Slots::Slot> Slots::all(1);

/// The state of the one engine.
struct Shared {
  JSContext* context = nullptr;
  /// As `name_for_engine` spells it.
  std::string script;
  std::string script_as_given;
  bool finds_sites = false;
  bool halted = false;
  struct Held {
    Value debugger;
    Value scheduling_context;
    Value resolve;
    Value import_later;
    Value fill_meta;
  } held;
};

inline Shared shared;

inline JSContext* context() noexcept { return shared.context; }
inline Value keep(const JS::Value& value) { return Slots::keep(value); }
inline JS::Value raw(const Value& value) noexcept { return Slots::raw(value); }
/// Throws `std::invalid_argument` if it is no object.
JSObject* object_of(const Value& value);

/// SpiderMonkey's versions decode a file's name differently, so they get one in ASCII.
std::string name_for_engine(std::string_view file);

/// Throws the engine's pending exception as a `ScriptError`, or `Halted`.
[[noreturn]] void throw_pending();
struct Halted {};

template <class T>
T checked(T result) {
  if (!result) throw_pending();
  return result;
}

/// For a call from the engine: returns false, as it wants, if `work` has thrown.
template <class F>
bool guarded(const F& work) noexcept {
  try {
    work();
    return !shared.halted;
  } catch (const ScriptError& error) {
    JS_SetPendingException(context(), JS::RootedValue(context(), raw(error.thrown)));
  } catch (const std::exception& error) {
    JS_ReportErrorUTF8(context(), "%s", error.what());
  } catch (const Halted&) {
    return false;
  }
  return false;
}

/// What the engine needs to compile a file.
struct Source {
  Source(const std::string& file, std::string_view code) : name(name_for_engine(file)) {
    options.setFileAndLine(name.c_str(), 1);
    checked(text.init(context(), code.data(), code.size(), JS::SourceOwnership::Borrowed));
  }

  std::string name;
  JS::CompileOptions options{context()};
  JS::SourceText<mozilla::Utf8Unit> text;
};

}  // namespace script
