#include <js/Array.h>
#include <js/CharacterEncoding.h>
#include <js/Conversions.h>
#include <js/Object.h>
#include <js/Promise.h>
#include <js/StructuredClone.h>
#include <js/experimental/TypedData.h>
#include <algorithm>
#include <stdexcept>

#include "spidermonkey.hpp"

namespace script {
namespace {

void finalize_holder(JS::GCContext* /*collector*/, JSObject* holder) {
  delete JS::GetMaybePtrFromReservedSlot<std::any>(holder, 0);
}

constexpr JSClassOps holder_operations{.finalize = finalize_holder};
constexpr JSClass holder_class{
    "Holder", JSCLASS_HAS_RESERVED_SLOTS(1) | JSCLASS_FOREGROUND_FINALIZE, &holder_operations};

}  // namespace

JSObject* object_of(const Value& value) {
  if (!raw(value).isObject()) throw std::invalid_argument("an object was expected");
  return &raw(value).toObject();
}

Value Slots::keep(const JS::Value& value) {
  Value kept;
  if (value.isUndefined()) return kept;
  if (free.empty()) {
    all.emplace_back();
    free.reserve(all.capacity());  // So that releasing cannot throw.
    free.push_back(static_cast<std::uint32_t>(all.size() - 1));
  }
  Slot& slot = all[free.back()];
  if (!std::exchange(slot.is_young, true)) young.push_back(free.back());
  slot.value = value;
  slot.references = 1;
  kept.slot_ = free.back();
  free.pop_back();
  return kept;
}

void Slots::trace(JSTracer* tracer) {
  if (!tracer->isTenuringTracer()) {
    for (Slot& slot : all) JS::TraceRoot(tracer, &slot.value, "a value of the host's");
    return;
  }
  for (const std::uint32_t index : young) {
    JS::TraceRoot(tracer, &all[index].value, "a value of the host's");
    all[index].is_young = false;
  }
  young.clear();
}

Value::Value(const Value& other) noexcept : slot_(other.slot_) { ++Slots::all[slot_].references; }

// NOLINTNEXTLINE(readability-make-member-function-const): it ends this value
void Value::release() noexcept {
  Slots::Slot& slot = Slots::all[slot_];
  if (--slot.references != 0) return;
  slot.value.setUndefined();
  Slots::free.push_back(slot_);
}

Value::Value(double number) : Value(keep(JS::NumberValue(JS::CanonicalizeNaN(number)))) {}

Value::Value(const std::string& text) {
  std::size_t length = 0;
  JS::UniqueTwoByteChars units(
      checked(JS::LossyUTF8CharsToNewTwoByteCharsZ(
                  context(), JS::UTF8Chars(text.data(), text.size()), &length, js::MallocArena)
                  .get()));
  *this = keep(JS::StringValue(checked(JS_NewUCStringCopyN(context(), units.get(), length))));
}

Value Value::boolean(bool truth) { return keep(JS::BooleanValue(truth)); }

Value Value::array(const std::vector<Value>& items) {
  JS::RootedValueVector list(context());
  for (const Value& item : items) checked(list.append(raw(item)));
  return keep(JS::ObjectValue(*checked(JS::NewArrayObject(context(), list))));
}

Value Value::from_bytes(std::string_view bytes) {
  JSObject* array = checked(JS_NewUint8Array(context(), bytes.size()));
  const JS::AutoCheckCannotGC no_collection;
  bool is_shared = false;
  std::ranges::copy(bytes, JS_GetUint8ArrayData(array, &is_shared, no_collection));
  return keep(JS::ObjectValue(*array));
}

Value Value::owning(std::any thing) {
  JSObject* holder = checked(JS_NewObject(context(), &holder_class));
  JS::SetReservedSlot(holder, 0, JS::PrivateValue(new std::any(std::move(thing))));
  return keep(JS::ObjectValue(*holder));
}

std::any& Value::held() const {
  JSObject* holder = object_of(*this);
  if (JS::GetClass(holder) != &holder_class)
    throw std::invalid_argument("an object of the host was expected");
  return *JS::GetMaybePtrFromReservedSlot<std::any>(holder, 0);
}

double Value::number() const {
  double result = 0;
  checked(JS::ToNumber(context(), JS::RootedValue(context(), raw(*this)), &result));
  return result;
}

bool Value::truthy() const { return JS::ToBoolean(JS::RootedValue(context(), raw(*this))); }

std::string Value::text() const {
  const JS::RootedString string(
      context(), checked(JS::ToString(context(), JS::RootedValue(context(), raw(*this)))));
  JSLinearString* linear = checked(JS_EnsureLinearString(context(), string));
  std::string result(JS::GetDeflatedUTF8StringLength(linear), '\0');
  JS::DeflateStringToUTF8Buffer(linear, mozilla::Span(result.data(), result.size()));
  return result;
}

std::string Value::bytes() const {
  std::size_t length = 0;
  bool is_shared = false;
  std::uint8_t* data = nullptr;
  if (JS_GetObjectAsArrayBufferView(object_of(*this), &length, &is_shared, &data) == nullptr)
    throw std::invalid_argument("a typed array was expected");
  return {data, data + length};
}

Value Value::structured_clone() const {
  JS::RootedValue copy(context());
  checked(JS_StructuredClone(context(), JS::RootedValue(context(), raw(*this)), &copy, nullptr,
                             nullptr));
  return keep(copy);
}

std::vector<Value> Value::promise_outcome() const {
  const JS::RootedObject promise(context(), object_of(*this));
  if (!JS::IsPromiseObject(promise) || JS::GetPromiseState(promise) == JS::PromiseState::Pending)
    return {};
  return {boolean(JS::GetPromiseState(promise) == JS::PromiseState::Fulfilled),
          keep(JS::GetPromiseResult(promise))};
}

Value Value::get(const char* name) const {
  JS::RootedValue result(context());
  checked(JS_GetProperty(context(), JS::RootedObject(context(), object_of(*this)), name, &result));
  return keep(result);
}

void Value::set(const char* name, const Value& value) const {
  checked(JS_SetProperty(context(), JS::RootedObject(context(), object_of(*this)), name,
                         JS::RootedValue(context(), raw(value))));
}

Value Value::operator()(std::initializer_list<Value> arguments) const {
  if (shared.halted) return {};
  constexpr std::size_t most_arguments = 4;
  if (arguments.size() > most_arguments) throw std::length_error("too many arguments");
  JS::RootedValueArray<most_arguments> list(context());
  for (std::size_t index = 0; const Value& each : arguments) list[index++].set(raw(each));
  JS::RootedValue result(context());
  if (!JS::Call(context(), JS::UndefinedHandleValue, JS::RootedValue(context(), raw(*this)),
                JS::HandleValueArray::subarray(list, 0, arguments.size()), &result) &&
      !shared.halted)
    throw_pending();
  return shared.halted ? Value() : keep(result);
}

}  // namespace script
