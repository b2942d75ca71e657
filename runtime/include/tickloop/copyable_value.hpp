// Which values a promise may copy.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

namespace tickloop {

/// Whether a promise may copy its value for a second consumer. `std::is_copy_constructible` is true
/// for `std::vector<std::unique_ptr<T>>`, so this checks the element types. Specialise it as false
/// for a struct of yours that holds such a container.
template <class T>
inline constexpr bool copyable_value = std::is_copy_constructible_v<T>;

template <class T>
  requires requires(T& container) { container.get_allocator(); } &&
               (!std::is_same_v<std::remove_cv_t<typename T::value_type>, T>)
inline constexpr bool copyable_value<T> = copyable_value<std::remove_cv_t<typename T::value_type>>;
template <class T>
inline constexpr bool copyable_value<std::optional<T>> = copyable_value<T>;
template <class T, std::size_t N>
inline constexpr bool copyable_value<std::array<T, N>> = copyable_value<T>;
template <class A, class B>
inline constexpr bool copyable_value<std::pair<A, B>> =
    copyable_value<std::remove_cv_t<A>> && copyable_value<B>;
template <class... T>
inline constexpr bool copyable_value<std::tuple<T...>> = (copyable_value<T> && ...);
template <class... T>
inline constexpr bool copyable_value<std::variant<T...>> = (copyable_value<T> && ...);

}  // namespace tickloop
