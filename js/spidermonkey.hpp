// What engine.cpp and value.cpp share of SpiderMonkey's API.
#pragma once

#include <jsapi.h>
#include <list>

#include "engine.hpp"

namespace script {

/// The collector traces all of these in a full collection only, so that a million cost no more than
/// their share.
struct Root {
  explicit Root(const JS::Value& held);
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;
  ~Root();

  static std::list<Root*>& all();

  JS::Heap<JS::Value> value;
  std::list<Root*>::iterator place;
};

JSContext* context() noexcept;
Value keep(const JS::Value& value);
JS::Value raw(const Value& value);

/// Throws the engine's pending exception as a `ScriptError`, or `Halted`.
[[noreturn]] void throw_pending();
struct Halted {};

template <class T>
T checked(T result) {
  if (!result) throw_pending();
  return result;
}

}  // namespace script
