// Which subject is best at each rate, and how far its figures can be trusted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lab/results/results.hpp"

namespace tickloop::lab {

/// Each outranks those after it.
enum class Trust : std::uint8_t {
  yes,
  noisy,
  too_short,
  busy,
  stalls,
  generator,
  rejected,
  overloaded,
  failed
};

/// The repetitions of one subject at one rate.
struct Standing {
  StressRun run;
  /// Of the typical window; of the whole run if that has under three.
  std::optional<Estimate> p50;
  std::optional<Estimate> p99;
  Trust trust = Trust::yes;
  /// It is the best, or cannot be told apart from the best.
  bool leads = false;
  /// The p99 of the whole run comes from stalls that are not the subject's.
  bool met_noise = false;
  /// It met stalls that nothing else did, but too few to tell whose they are.
  bool stalled_alone = false;

  /// A word or two.
  [[nodiscard]] std::string trust_text() const;
};

/// The subjects at one rate, best first.
using Ranking = std::vector<Standing>;

/// The runs that differ only in subject and rate.
struct Section {
  StressOptions options;
  /// In the order in which they were first run.
  std::vector<std::string> subjects;
  /// From the lowest rate.
  std::vector<Ranking> rankings;
};

std::vector<Section> stress_sections(const Results& results);

/// Not compared with anything.
Standing standing_of(StressRun run);

/// A sentence for each word of trust among `shown`.
std::vector<std::string> explain_trust(const std::vector<const Standing*>& shown,
                                       const Results& results);

/// What holds for all of `section`: failed checks, and the machine's noise.
std::vector<std::string> section_notes(const Section& section, const Results& results);

/// Whether other programs took enough CPU time to spoil a measurement.
bool machine_was_busy(const Results& results);

}  // namespace tickloop::lab
