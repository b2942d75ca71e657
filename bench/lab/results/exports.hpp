// Results for other tools.
#pragma once

#include <string>

#include "lab/results/results.hpp"

namespace tickloop::lab {

/// A row for each stress run, or for each probe of each starvation run.
std::string to_csv(const Results& results);

/// HdrHistogram's percentile distribution, in microseconds.
std::string to_hdr_text(const tl::Histogram& histogram);

}  // namespace tickloop::lab
