// The outcomes that `settled`, `all_settled` and `any` return.
#pragma once

#include <exception>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <utility>
#include <vector>

#include "tickloop/promise.hpp"

namespace tickloop {

/// An outcome: a value or a reason.
template <class T>
struct Settled {
  std::optional<detail::Stored<T>> value;
  std::exception_ptr reason;

  /// Returns true if there is a value.
  [[nodiscard]] bool fulfilled() const noexcept { return reason == nullptr; }
  /// Returns the code of a `std::system_error` or a `std::future_error`, without throwing. The code
  /// is zero only if the promise was fulfilled: any other exception has a code of the category
  /// "tickloop".
  [[nodiscard]] std::error_code error() const noexcept { return detail::code_of(reason); }
};

template <class T>
inline constexpr bool copyable_value<Settled<T>> = copyable_value<detail::Stored<T>>;

/// The reason with which `any` rejects when every input has rejected.
class AggregateError : public std::runtime_error {
 public:
  /// `reasons` become `errors`, which are in the order of the inputs.
  explicit AggregateError(std::vector<std::exception_ptr> reasons)
      : std::runtime_error("all promises were rejected"), errors(std::move(reasons)) {}

  std::vector<std::exception_ptr> errors;
};

}  // namespace tickloop
