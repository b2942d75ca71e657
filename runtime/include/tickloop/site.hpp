// Source locations, which identify callbacks and waits in reports. Any thread.
#pragma once

#include <bit>
#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace tickloop {

/// The source location that scheduled something. Functions take it as a default argument.
class Site {
 public:
  /// An unknown location, whose line is 0.
  constexpr Site() noexcept = default;
  constexpr Site(std::source_location location) noexcept : location_(location) {}

  /// Returns the caller's source location.
  static constexpr Site current(
      std::source_location location = std::source_location::current()) noexcept {
    return location;
  }

  /// Returns a site for a location that is known only at run time, such as a script's line. Each
  /// distinct location is kept until the process ends. After 100,000 of them, or for a name of more
  /// than 4,096 bytes, this returns the unknown site.
  static Site intern(std::string_view file, std::uint32_t line);

  /// These two are as for `std::source_location`.
  [[nodiscard]] const char* file_name() const noexcept;
  [[nodiscard]] std::uint32_t line() const noexcept;
  /// These two are 0 and empty for an interned site.
  [[nodiscard]] std::uint32_t column() const noexcept;
  [[nodiscard]] const char* function_name() const noexcept;

 private:
  std::source_location location_;
};

/// Returns "file.cpp:12", without the file's directory.
std::string to_string(Site site);

/// Something that keeps a loop alive or that waits, and where it was created.
struct Waiter {
  std::string what;
  Site site;
};

/// Returns a line for each source location.
std::string to_string(const std::vector<Waiter>& waiters);

namespace detail {
/// Equal for two sites of one call in one instance of a function.
inline std::uintptr_t key_of(Site site) noexcept { return std::bit_cast<std::uintptr_t>(site); }
}  // namespace detail

}  // namespace tickloop
