// Tells a real change between two results from the spread between repetitions.
#pragma once

#include <string>

#include "lab/results/results.hpp"

namespace tickloop::lab {

struct Comparison {
  std::string text;
  /// A gate must not pass.
  bool regression = false;

  /// For a reason other than a figure that is worse.
  void fail(const std::string& sentence);
};

/// Takes two results or two snapshots. Throws a `UsageError` for one of each, and for results that
/// have no run in common.
Comparison compare(const Results& before, const Results& after);

/// Compares lag by source, and time by site.
Comparison compare_snapshots(const SavedSnapshot& before, const SavedSnapshot& after);

}  // namespace tickloop::lab
