#include "lab/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

namespace tickloop::lab {
namespace {

using Units = std::map<std::string, double, std::less<>>;

double parse_quantity(std::string_view text, const Units& units, std::string_view examples) {
  const auto refusal = [&] {
    return UsageError(fmt::format("'{}' is not like {}", text, examples));
  };
  std::string plain;
  for (const char letter : text) {
    if (letter != '_' && letter != ' ') plain += letter;
  }
  double number = 0;
  const char* end = plain.data() + plain.size();
  const auto [rest, error] =
      std::from_chars(plain.data() + (plain.starts_with('+') ? 1 : 0), end, number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) throw refusal();

  const std::string unit = lower_case(std::string(rest, end));
  if (unit.empty() && number == 0) return 0;
  const auto found = units.find(unit);
  if (found == units.end()) throw refusal();
  return number * found->second;
}

}  // namespace

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

double parse_count(std::string_view text) {
  static const Units units = [] {
    Units all;
    for (const auto& [prefix, factor] : Units{{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}}) {
      for (const char* suffix : {"", "/s", "hz"}) all[prefix + suffix] = factor;
    }
    return all;
  }();
  return parse_quantity(text, units, "500k, 2M or 1e6");
}

tl::Duration parse_time(std::string_view text) {
  static const Units units{{"ns", 1},     {"us", 1e3},  {"\u00b5s", 1e3}, {"\u03bcs", 1e3},
                           {"ms", 1e6},   {"s", 1e9},   {"sec", 1e9},     {"m", 60e9},
                           {"min", 60e9}, {"h", 3600e9}};
  const double nanoseconds = std::round(parse_quantity(text, units, "250us, 10ms or 1.5s"));
  return tl::Delay(std::chrono::duration<double, std::nano>(nanoseconds)).length();
}

double parse_size(std::string_view text) {
  static const Units units{{"", 1},       {"b", 1},       {"k", 1024},     {"kb", 1024},
                           {"kib", 1024}, {"m", 1 << 20}, {"mb", 1 << 20}, {"mib", 1 << 20}};
  return parse_quantity(text, units, "64, 4k or 1MiB");
}

std::string show_count(double count) {
  for (const char* prefix : {"", "k", "M"}) {
    if (count < 999.5) return fmt::format("{:.3g}{}", count, prefix);
    count /= 1000;
  }
  return fmt::format("{:.3g}G", count);
}

std::string show_time(double nanoseconds) {
  for (const char* unit : {"ns", "us", "ms"}) {
    if (nanoseconds < 999.5) return fmt::format("{:.3g} {}", nanoseconds, unit);
    nanoseconds /= 1000;
  }
  return nanoseconds < 999.5 ? fmt::format("{:.3g} s", nanoseconds)
                             : fmt::format("{:.0f} s", nanoseconds);
}

}  // namespace tickloop::lab
