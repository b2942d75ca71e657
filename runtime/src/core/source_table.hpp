// The table of the sources of work: each source's name, and when each profile runs its tasks.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "tickloop/source.hpp"

namespace tickloop::detail {

/// How the browser's turn picks a source's tasks. Among urgent or background sources, the earlier
/// row wins.
enum class BrowserRole : std::uint8_t {
  urgent,
  rotating,  ///< These take turns, in the order of the table, so that none starves another.
  background,
  own_step,  ///< The turn has a separate step for the source, or the source has no tasks.
};

enum class NodePhase : std::uint8_t {
  timers,
  pending,
  prepare,
  wait,
  poll,
  check,
  render,
  close,
  none
};

struct SourceRow {
  Source source;
  const char* name;
  /// The words with which a monitor's report introduces a task of this source.
  const char* how_scheduled;
  BrowserRole browser;
  NodePhase node;
  /// Orders the sources of one phase.
  int node_rank = 0;
};

// clang-format off
inline constexpr std::array<SourceRow, source_count> source_table{{
  {Source::timer,               "timer",               "timer set",                 BrowserRole::rotating,   NodePhase::timers},
  {Source::input,               "input",               "input queued",              BrowserRole::rotating,   NodePhase::poll, 1},
  {Source::io,                  "io",                  "I/O started",               BrowserRole::rotating,   NodePhase::poll, 0},
  {Source::pending,             "pending",             "pending callback queued",   BrowserRole::rotating,   NodePhase::pending},
  {Source::close,               "close",               "close callback queued",     BrowserRole::rotating,   NodePhase::close},
  {Source::posted,              "posted",              "task posted",               BrowserRole::rotating,   NodePhase::poll, 5},
  {Source::user_blocking_yield, "user_blocking_yield", "user-blocking yield made",  BrowserRole::urgent,     NodePhase::poll, 2},
  {Source::user_blocking,       "user_blocking",       "user-blocking task posted", BrowserRole::urgent,     NodePhase::poll, 3},
  {Source::user_visible_yield,  "user_visible_yield",  "yield made",                BrowserRole::urgent,     NodePhase::poll, 4},
  {Source::background_yield,    "background_yield",    "background yield made",     BrowserRole::background, NodePhase::poll, 6},
  {Source::background,          "background",          "background task posted",    BrowserRole::background, NodePhase::poll, 7},
  {Source::immediate,           "immediate",           "immediate set",             BrowserRole::own_step,   NodePhase::check},
  {Source::hook,                "hook",                "phase hook set",            BrowserRole::own_step,   NodePhase::prepare},
  {Source::frame,               "frame",               "frame requested",           BrowserRole::own_step,   NodePhase::render},
  {Source::idle,                "idle",                "idle callback requested",   BrowserRole::own_step,   NodePhase::wait},
  {Source::script,              "script",              "code",                      BrowserRole::own_step,   NodePhase::none},
}};
// clang-format on

/// A bit for each row of the table.
using SourceMask = std::uint32_t;

inline constexpr auto source_bits = [] {
  std::array<SourceMask, source_count> bits{};
  for (std::size_t row = 0; row < source_count; ++row)
    bits[static_cast<std::size_t>(source_table[row].source)] = SourceMask{1} << row;
  return bits;
}();
static_assert(std::ranges::count(source_bits, 0U) == 0, "each Source needs a row");

constexpr SourceMask bit_of(Source source) noexcept {
  return source_bits[static_cast<std::size_t>(source)];
}

constexpr Source source_of(Priority priority) noexcept {
  if (priority == Priority::user_visible) return Source::posted;
  return priority == Priority::background ? Source::background : Source::user_blocking;
}

constexpr Source yield_source_of(Priority priority) noexcept {
  if (priority == Priority::user_visible) return Source::user_visible_yield;
  return priority == Priority::background ? Source::background_yield : Source::user_blocking_yield;
}

/// The priority that a yield inherits in a task of `source`.
constexpr Priority priority_of(Source source) noexcept {
  if (source == Source::user_blocking || source == Source::user_blocking_yield)
    return Priority::user_blocking;
  const bool is_low =
      source == Source::background || source == Source::background_yield || source == Source::idle;
  return is_low ? Priority::background : Priority::user_visible;
}

/// `mask` must not be empty.
constexpr const SourceRow& first_row_of(SourceMask mask) noexcept {
  return source_table[static_cast<std::size_t>(std::countr_zero(mask))];
}

constexpr SourceMask mask_of(BrowserRole role) noexcept {
  SourceMask mask = 0;
  for (const SourceRow& row : source_table) mask |= row.browser == role ? bit_of(row.source) : 0;
  return mask;
}

template <NodePhase Phase>
inline constexpr auto sources_of_phase = [] {
  std::array<Source,
             static_cast<std::size_t>(std::ranges::count(source_table, Phase, &SourceRow::node))>
      sources{};
  for (const SourceRow& row : source_table) {
    if (row.node == Phase) sources.at(static_cast<std::size_t>(row.node_rank)) = row.source;
  }
  return sources;
}();

template <NodePhase Phase>
inline constexpr SourceMask mask_of_phase = [] {
  SourceMask mask = 0;
  for (const Source source : sources_of_phase<Phase>) mask |= bit_of(source);
  return mask;
}();

}  // namespace tickloop::detail
