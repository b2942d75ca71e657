// The names by which the command line and result files know the loop's settings.
#pragma once

#include <map>
#include <string>
#include <tickloop/options.hpp>

namespace tickloop::lab {

inline const std::map<std::string, tickloop::Profile> profiles{
    {"browser", tickloop::Profile::browser},
    {"node", tickloop::Profile::node},
    {"node10", tickloop::Profile::node10}};

inline const std::map<std::string, tickloop::Wait> ways_of_waiting{
    {"balanced", tickloop::Wait::balanced},
    {"sleep", tickloop::Wait::sleep},
    {"precise", tickloop::Wait::precise},
    {"spin", tickloop::Wait::spin}};

}  // namespace tickloop::lab
