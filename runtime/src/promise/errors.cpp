#include "promise/errors.hpp"

#include <bit>
#include <future>
#include <typeinfo>

#include "promise/owner_tree.hpp"

namespace tickloop::detail {
namespace {

class OtherExceptions final : public std::error_category {
 public:
  const char* name() const noexcept override { return "tickloop"; }
  std::string message(int /*code*/) const override { return "an exception that has no error code"; }
};

/// A cached error, which `failure_at` may return for many waits.
struct SharedError final : std::system_error {
  explicit SharedError(const std::system_error& error) noexcept : system_error(error) {}
};

/// C++26's `std::exception_ptr_cast`. A throw would take microseconds.
template <class E>
const E* exception_as(const std::exception_ptr& reason) noexcept {
#ifdef __GLIBCXX__
  void* object = object_of(reason);
  return typeid(E).__do_catch(reason.__cxa_exception_type(), &object, 1)
             ? static_cast<const E*>(object)
             : nullptr;
#else
  try {
    std::rethrow_exception(reason);
  } catch (const E& error) {
    return &error;
  } catch (...) {
    return nullptr;
  }
#endif
}

std::string at(Site site) { return site.line() != 0 ? " at " + to_string(site) : ""; }

}  // namespace

std::error_code code_of(const std::exception_ptr& reason) noexcept {
  static const OtherExceptions others;
  if (!reason) return {};
  std::error_code code;
  if (const auto* system = exception_as<std::system_error>(reason)) {
    code = system->code();
  } else if (const auto* future = exception_as<std::future_error>(reason)) {
    code = future->code();
  } else if (exception_as<std::bad_alloc>(reason) != nullptr) {
    code = make_error_code(std::errc::not_enough_memory);
  }
  return code ? code : std::error_code(1, others);
}

bool is_cancellation(const std::exception_ptr& reason) noexcept {
  return code_of(reason) == std::errc::operation_canceled;
}

std::string text_of(const std::exception_ptr& reason) noexcept try {
  const auto* error = exception_as<std::exception>(reason);
  return error != nullptr ? error->what() : "an unknown exception";
} catch (const std::bad_alloc&) {
  return {};
}

bool is_expected(const std::exception_ptr& reason) noexcept {
  return exception_as<ExpectedCancellation>(reason) != nullptr;
}

std::exception_ptr unshared(std::exception_ptr reason) noexcept {
  const std::system_error* shared = reason ? exception_as<SharedError>(reason) : nullptr;
  return shared != nullptr ? std::make_exception_ptr(*shared) : std::move(reason);
}

std::exception_ptr broken_promise(const Work* maker) noexcept {
  try {
    return std::make_exception_ptr(
        std::system_error(std::future_errc::broken_promise,
                          "the last resolver is gone of a promise that spawned work waited for" +
                              (maker != nullptr ? at(maker->site) : "")));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

std::string describe_ending(const Owner* owner) {
  if (owner == nullptr || !owner->cancelled()) return {};
  return (owner->dead() ? ", destroyed by " : ", cancelled by ") +
         (owner->ending().by + at(owner->ending().site));
}

std::string describe_failure(int error, const char* what, Site site, const Owner* owner,
                             Duration limit) {
  return what + at(site) + describe_ending(owner) +
         (error == ETIMEDOUT ? " gave up after " + std::to_string(limit / 1us) + " us" : "");
}

std::exception_ptr failure_at(int error, const char* what, Site site, const Owner* owner,
                              Duration limit) noexcept {
  const Ending ending = owner != nullptr && owner->cancelled() ? owner->ending() : Ending();
  const auto word = [](auto value) { return std::bit_cast<std::uint64_t>(value); };
  const OwnerTree::RecentError::Key key{
      word(std::int64_t{error} * 2 + (owner != nullptr && owner->dead() ? 1 : 0)),
      word(what),
      word(site),
      word(ending.by),
      word(ending.site),
      word(limit)};
  auto& recent = current_context->owners->recent_errors;
  auto& [known, reason] = recent[((key[1] ^ key[2]) * 0x9E37'79B9'7F4A'7C15 >> 32) % recent.size()];
  if (known == key) return reason;
  reason = failure_of(error, [&] { return describe_failure(error, what, site, owner, limit); });
  if (const auto* made = exception_as<std::system_error>(reason))
    reason = std::make_exception_ptr(SharedError(*made));
  known = code_of(reason).value() == error ? key : OwnerTree::RecentError::Key();
  return reason;
}

}  // namespace tickloop::detail
