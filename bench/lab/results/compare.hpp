// Tells a real change between two results from the spread between repetitions.
#pragma once

#include <string>

#include "lab/results/results.hpp"

namespace lab {

struct Comparison {
  std::string text;
  bool regression = false;
};

/// Throws a `UsageError` if the two have no run in common.
Comparison compare(const Results& before, const Results& after);

}  // namespace lab
