// A `std::source_location` is one aligned pointer. An interned location is stored instead as a
// pointer with the lowest bit set, so that every site stays one word.
#include "tickloop/site.hpp"

#include <bit>
#include <mutex>
#include <set>
#include <utility>

namespace tickloop {
namespace {

using Interned = std::pair<std::string, std::uint32_t>;

const Interned* interned(Site site) noexcept {
  const auto word = std::bit_cast<std::uintptr_t>(site);
  return (word & 1) != 0 ? std::bit_cast<const Interned*>(word - 1) : nullptr;
}

}  // namespace

Site Site::intern(std::string_view file, std::uint32_t line) {
  constexpr std::size_t most_places = 100'000;
  constexpr std::size_t longest_name = 4096;
  static std::mutex mutex;
  // Never destroyed, since a monitor's thread may read the set while the process exits.
  static auto& places = *new std::set<Interned>;
  if (file.size() > longest_name) return {};
  Interned place(file, line);
  const std::scoped_lock lock(mutex);
  if (places.size() == most_places && !places.contains(place)) return {};
  return std::bit_cast<Site>(
      std::bit_cast<std::uintptr_t>(&*places.insert(std::move(place)).first) + 1);
}

const char* Site::file_name() const noexcept {
  return interned(*this) != nullptr ? interned(*this)->first.c_str() : location_.file_name();
}

std::uint32_t Site::line() const noexcept {
  return interned(*this) != nullptr ? interned(*this)->second : location_.line();
}

std::uint32_t Site::column() const noexcept {
  return interned(*this) != nullptr ? 0 : location_.column();
}

const char* Site::function_name() const noexcept {
  return interned(*this) != nullptr ? "" : location_.function_name();
}

std::string to_string(Site site) {
  if (site.line() == 0) return "an unknown place";
  const std::string_view path = site.file_name();
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(site.line());
}

}  // namespace tickloop
