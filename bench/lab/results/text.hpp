// Results for the terminal.
#pragma once

#include <string>

#include "lab/results/tables.hpp"

namespace tickloop::lab {

/// Without `verbose`, the lab's own results fit 80 columns.
std::string to_text(const Results& results, bool verbose);
std::string to_text(const SavedSnapshot& snapshot);
std::string to_text(const Table& table);

/// Breaks `text` between words into lines of at most 80 columns, of which the last ends too.
std::string wrapped(std::string_view text, std::string_view indent = "");
/// Without control characters, by which a file's text could steer the terminal.
std::string printable(std::string text);

}  // namespace tickloop::lab
