// Records where each exception has been, for `origin_of`.
//
// A record must last exactly as long as its exception. Holding a reference would delay the
// destruction of the exception, and of whatever it owns. So this file replaces the destructor
// pointer that the Itanium C++ ABI stores in front of the thrown object.
#include <algorithm>
#include <map>
#include <mutex>

#include "base/non_blocking.hpp"
#include "promise/await_text.hpp"
#include "promise/errors.hpp"
#include "promise/origin.hpp"
#include "promise/owner_tree.hpp"
#include "tickloop/awaits.hpp"
#include "tickloop/detail/base/on_exit.hpp"

namespace tickloop {
namespace detail {
namespace {

using Destructor = void (*)(void*);

/// Swaps `__cxa_exception::exceptionDestructor`, which libstdc++ and libc++abi keep at the same
/// offset on every 64-bit system. ThreadSanitizer is off here, because the reference count that
/// orders these accesses is not instrumented.
__attribute__((no_sanitize("thread"))) Destructor exchange_destructor(void* object,
                                                                      Destructor other) noexcept {
  constexpr std::ptrdiff_t words_before_object = 13;
  Destructor* place = static_cast<Destructor*>(object) - words_before_object;
  const Destructor before = *place;
  *place = other;
  return before;
}

/// Never returns 0. Includes the type, since a new exception often reuses the previous one's
/// address.
__attribute__((no_sanitize("thread"))) std::uint32_t fingerprint_of(
    const std::exception_ptr& reason) noexcept {
  constexpr std::ptrdiff_t words_before_object = 14;
  const auto* object = static_cast<const std::uintptr_t*>(object_of(reason));
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(object) +
                                    *(object - words_before_object) * 31) |
         1;
}

struct Passage {
  /// Null for a coroutine, whose name is in its site.
  const char* name;
  Site site;
  std::string label;
};

struct Record {
  Destructor destructor = nullptr;
  /// The innermost comes first.
  std::vector<Passage> passages;
};

struct Records {
  std::mutex mutex;
  std::map<void*, Record> by_object;
  bool is_closed = false;
};

/// Never destroyed, since other threads may use the records while the process exits.
Records& records() {
  static Records& all = *new Records;
  return all;
}

void destroy_exception(void* object) {
  std::unique_lock lock(records().mutex);
  const auto record = records().by_object.extract(object);
  lock.unlock();
  const Destructor destructor =
      record ? record.mapped().destructor : exchange_destructor(object, nullptr);
  if (destructor != nullptr) destructor(object);
}

/// Called at unload, since an exception may outlive the plugin that contains this code.
void restore_destructors() noexcept {
  const std::scoped_lock lock(records().mutex);
  records().is_closed = true;
  for (const auto& [object, record] : records().by_object)
    exchange_destructor(object, record.destructor);
  records().by_object.clear();
}

bool has_left_a_coroutine(const std::exception_ptr& reason) {
  const std::scoped_lock lock(records().mutex);
  const auto record = records().by_object.find(object_of(reason));
  return record != records().by_object.end() &&
         std::ranges::count(record->second.passages, nullptr, &Passage::name) != 0;
}

/// Prints nothing for an exception from a plain handler or job, which propagates from `run`
/// silently, as a callback's exception does.
void print_origin(const std::exception_ptr& reason) noexcept {
  report_line([&] {
    if (!has_left_a_coroutine(reason)) return std::string();
    return "unhandled rejection \"" + text_of(reason) + "\" from " + to_string(origin_of(reason));
  });
}

}  // namespace

void note_passage(const std::exception_ptr& reason, const char* name, Site site,
                  std::string_view label) noexcept try {
  constexpr std::size_t most_passages = 64;
  if (!reason || current_context == nullptr) return;
  current_context->owners->print_origin = print_origin;
  static const OnExit at_unload(restore_destructors);
  const std::scoped_lock lock(records().mutex);
  if (records().is_closed) return;
  const auto [found, is_new] = records().by_object.try_emplace(object_of(reason));
  auto& [destructor, passages] = found->second;
  if (is_new) destructor = exchange_destructor(found->first, destroy_exception);
  const auto known = std::ranges::find(passages, key_of(site),
                                       [](const Passage& each) { return key_of(each.site); });
  if (known != passages.end()) {
    if (known->label != label) known->label.clear();  // The error has reached several callers.
  } else if (passages.size() < most_passages) {
    passages.push_back({name, site, std::string(label)});
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error itself goes on
}

std::exception_ptr thrown_in_handler(Site site) noexcept {
  std::exception_ptr reason = unshared(std::current_exception());
  note_passage(reason, "a handler", site);
  return reason;
}

void Frame::note_awaited_error(const std::exception_ptr& reason) noexcept {
  awaited_error_ = fingerprint_of(reason);
  std::construct_at(&awaited_at_, site);
}

std::exception_ptr Frame::escaped_exception(Site function) const noexcept {
  std::exception_ptr reason = std::current_exception();
  const bool was_awaited = reason && awaited_error_ == fingerprint_of(reason);
  reason = unshared(std::move(reason));
  note_passage(reason, nullptr, was_awaited ? awaited_at_ : function, label());
  return reason;
}

}  // namespace detail

std::vector<AwaitStep> origin_of(const std::exception_ptr& reason) {
  std::vector<AwaitStep> steps;
  const std::scoped_lock lock(detail::records().mutex);
  const auto found = detail::records().by_object.find(detail::object_of(reason));
  if (found == detail::records().by_object.end()) return steps;
  for (const auto& [name, site, label] : found->second.passages)
    steps.push_back(
        {name != nullptr ? name : detail::short_function_name(site.function_name()), site, label});
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace tickloop
