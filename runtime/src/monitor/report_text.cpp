// A report as text.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/source_table.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop {
namespace {

std::string time_text(Duration length) {
  using namespace std::chrono_literals;
  if (length < 2ms) return std::to_string(length / 1us) + " us";
  return std::to_string(std::chrono::round<std::chrono::milliseconds>(length).count()) + " ms";
}

std::string count_text(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string place_text(const Place& place) {
  return to_string(place.site) + (place.label.empty() ? "" : " (" + place.label + ")");
}

std::string victim_text(const Place& victim) {
  if (victim.lane == PoolLane::cpu) return "CPU job started at " + place_text(victim);
  if (victim.lane == PoolLane::files) return "file job started at " + place_text(victim);
  return detail::first_row_of(detail::bit_of(victim.source)).how_scheduled +
         (" at " + place_text(victim));
}

std::string culprit_text(const Report& report) {
  const std::string at = report.culprit ? place_text(*report.culprit) : "";
  const std::string count = count_text(report.count);
  const bool one = report.count <= 1;
  const std::string lane = report.victim && report.victim->lane
                               ? " (" + std::string(to_string(*report.victim->lane)) + ")"
                               : "";
  switch (report.cause) {
    case Cause::long_callback:
      return (one ? "one long callback" : count + " long callbacks") + " scheduled at " + at;
    case Cause::blocking_call:
      return (one ? "a blocking call in the callback"
                  : "blocking calls in " + count + " callbacks") +
             " scheduled at " + at;
    case Cause::page_faults:
      return "page faults in " + (one ? "the callback" : count + " callbacks") + " scheduled at " +
             at;
    case Cause::microtask_chain:
      return count + " microtasks started at " + at;
    case Cause::tick_chain:
      return count + " next_tick callbacks started at " + at;
    case Cause::task_flood:
      return "a flood of " + count + " tasks from " + at;
    case Cause::higher_priority:
      return count + " tasks of higher priority from " + at;
    case Cause::full_pool_lane:
      return "waiting in a full pool lane" + lane + ", behind " +
             (!report.culprit ? "the program's own work in its arena"
                              : (one ? "a job" : count + " jobs") + " from " + at);
    case Cause::host_not_stepping:
      return "the application, which did not step the loop (it does so at " + at + ")";
    case Cause::os_not_running:
      return "the OS, which did not run the loop's thread";
    case Cause::descriptor_shortage:
      return "waiting for a free descriptor, or memory, to accept a connection";
    case Cause::unknown:
      break;
  }
  return {};
}

std::string frame_text(const StackFrame& frame) {
  const auto last_part = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  std::array<char, 16> digits{};
  const std::string offset(digits.data(),
                           std::to_chars(digits.begin(), digits.end(), frame.offset, 16).ptr);
  const std::string place = frame.line != 0
                                ? last_part(frame.file) + ":" + std::to_string(frame.line)
                                : last_part(frame.module) + "+0x" + offset;
  return frame.function.empty() ? place : frame.function + " (" + place + ")";
}

std::string stack_text(const Report& report) {
  constexpr std::ptrdiff_t most_callers = 7;
  const std::vector<StackFrame>& stack = report.stack;
  const auto callees = std::ranges::find(stack, false, &StackFrame::is_users);
  const StackFrame& first = callees != stack.begin() ? stack.front() : stack.back();
  std::string text = "\n  at " + frame_text(first) + ", " +
                     std::to_string(std::lround(report.stack_share * 100)) + "% of the time";
  if (callees == stack.begin()) return text;
  if (callees != stack.end())
    text += ", in " + (callees->function.empty() ? frame_text(*callees) : callees->function);
  for (auto caller = stack.begin() + 1; caller != callees && caller - stack.begin() <= most_callers;
       ++caller)
    text += "\n  by " + frame_text(*caller);
  return text;
}

}  // namespace

std::string_view to_string(Cause cause) {
  constexpr std::array names{"unknown",         "long_callback",       "blocking_call",
                             "microtask_chain", "tick_chain",          "task_flood",
                             "higher_priority", "full_pool_lane",      "host_not_stepping",
                             "os_not_running",  "descriptor_shortage", "page_faults"};
  return names.at(static_cast<std::size_t>(cause));
}

std::string to_string(const Report& report) {
  const std::string delay = time_text(report.delay);
  std::string text;
  if (report.victim) {
    // The time at which a descriptor became ready is unknown, so the delay is an upper bound.
    const bool is_bound = report.victim->source == Source::io && !report.victim->lane &&
                          report.cause != Cause::descriptor_shortage;
    const bool is_result = report.victim->lane && !report.waited_for_a_thread;
    text = (is_result ? "the result of the " : "") + victim_text(*report.victim) +
           (report.ongoing ? " has been waiting for " + delay
                           : (is_bound ? " ran up to " : " ran ") + delay + " late");
  } else {
    text =
        (report.ongoing ? "the loop has been stalled for " : "the loop was stalled for ") + delay;
  }
  text += report.cause == Cause::unknown
              ? ": the cause is unknown"
              : ": " + time_text(report.blamed) + " went to " + culprit_text(report);
  // A chain with no caller and no label adds nothing to the culprit's line.
  if (report.chain.size() > 1 || (!report.chain.empty() && !report.chain.front().label.empty()))
    text += ", in " + to_string(report.chain);
  if (report.suppressed != 0)
    text += " [" + count_text(report.suppressed) + " earlier reports were held back]";
  return report.stack.empty() ? text : text + stack_text(report);
}

}  // namespace tickloop
