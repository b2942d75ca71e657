// The names of the public enumerations and of sites.
#include <array>

#include "core/source_table.hpp"
#include "tickloop/options.hpp"
#include "tickloop/site.hpp"
#include "tickloop/source.hpp"

namespace tickloop {

std::string to_string(Site site) {
  if (site.line() == 0) return "an unknown place";
  const std::string_view path = site.file_name();
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(site.line());
}

std::string_view to_string(PoolLane lane) {
  constexpr std::array names{"timers", "files", "cpu"};
  return names.at(static_cast<std::size_t>(lane));
}

std::string_view to_string(Profile profile) {
  constexpr std::array names{"browser", "node", "node10"};
  return names.at(static_cast<std::size_t>(profile));
}

std::string_view to_string(Source source) {
  return detail::first_row_of(detail::bit_of(source)).name;
}

}  // namespace tickloop
