// Results as one page, with no script and nothing to fetch.
#pragma once

#include <string>
#include <vector>

#include "lab/results/results.hpp"

namespace tickloop::lab {

std::string to_html(const std::vector<Results>& all);

}  // namespace tickloop::lab
