// The answer of a command, in one table and a few sentences. It opens the text and the page.
#pragma once

#include <string>
#include <vector>

#include "lab/results/tables.hpp"

namespace tickloop::lab {

struct Summary {
  std::string title;
  Table table;
  std::vector<std::string> notes;
};

/// One for each of `sections`, and one for starvation. Sweeps take the place of their runs.
std::vector<Summary> summarise(const Results& results, const std::vector<Section>& sections);

}  // namespace tickloop::lab
