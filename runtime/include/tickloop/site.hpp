// Places in the user's code, by which the loop names what waits. Any thread.
#pragma once

#include <bit>
#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace tickloop {

/// The place in the user's code that scheduled something. Calls fill it in by default.
class Site {
 public:
  /// An unknown place, whose line is 0.
  constexpr Site() noexcept = default;
  constexpr Site(std::source_location location) noexcept : location_(location) {}

  static constexpr Site current(
      std::source_location location = std::source_location::current()) noexcept {
    return location;
  }

  /// A place that is known only at run time, such as a script's line. Each different one is kept
  /// until the process ends. After 100,000 of them, or with a name of more than 4,096 bytes, it is
  /// the unknown place.
  static Site intern(std::string_view file, std::uint32_t line);

  [[nodiscard]] const char* file_name() const noexcept;
  [[nodiscard]] std::uint32_t line() const noexcept;
  /// These two are 0 and empty for an interned place.
  [[nodiscard]] std::uint32_t column() const noexcept;
  [[nodiscard]] const char* function_name() const noexcept;

 private:
  std::source_location location_;
};

/// "file.cpp:12", without the file's folder.
std::string to_string(Site site);

/// Something that keeps a loop running or that waits, and where it was made.
struct Waiter {
  std::string what;
  Site site;
};

/// A line for each place.
std::string to_string(const std::vector<Waiter>& waiters);

namespace detail {
/// Equal for two sites of one call in one instance of a function.
inline std::uintptr_t key_of(Site site) noexcept { return std::bit_cast<std::uintptr_t>(site); }
}  // namespace detail

}  // namespace tickloop
