#include "monitor/reporter.hpp"

#include <algorithm>
#include <array>

#include "base/non_blocking.hpp"
#include "core/source_table.hpp"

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
  return detail::first_row_of(detail::bit_of(victim.source)).how_scheduled +
         (" at " + place_text(victim));
}

std::string culprit_text(const Report& report) {
  const std::string at = report.culprit ? place_text(*report.culprit) : "";
  const std::string count = count_text(report.count);
  const bool one = report.count <= 1;
  switch (report.cause) {
    case Cause::long_callback:
      return (one ? "one long callback" : count + " long callbacks") + " scheduled at " + at;
    case Cause::blocking_call:
      return (one ? "a blocking call in the callback"
                  : "blocking calls in " + count + " callbacks") +
             " scheduled at " + at;
    case Cause::microtask_chain:
      return count + " microtasks started at " + at;
    case Cause::tick_chain:
      return count + " next_tick callbacks started at " + at;
    case Cause::task_flood:
      return "a flood of " + count + " tasks from " + at;
    case Cause::higher_priority:
      return count + " tasks of higher priority from " + at;
    case Cause::full_pool_lane:
      return "waiting in a full pool lane, behind " + (one ? "a job" : count + " jobs") + " from " +
             at;
    case Cause::host_not_stepping:
      return "the host, which did not step the loop (it does so at " + at + ")";
    case Cause::os_not_running:
      return "the OS, which did not run the loop's thread";
    case Cause::descriptor_shortage:
      return "waiting for a free descriptor, or memory, to accept a connection";
    case Cause::unknown:
      break;
  }
  return {};
}

}  // namespace

std::string_view to_string(Cause cause) {
  constexpr std::array names{"unknown",         "long_callback",      "blocking_call",
                             "microtask_chain", "tick_chain",         "task_flood",
                             "higher_priority", "full_pool_lane",     "host_not_stepping",
                             "os_not_running",  "descriptor_shortage"};
  return names.at(static_cast<std::size_t>(cause));
}

std::string to_string(const Report& report) {
  const std::string delay = time_text(report.delay);
  std::string text;
  if (report.victim) {
    // A descriptor does not tell when it became ready.
    const bool is_bound = report.victim->source == Source::io &&
                          report.cause != Cause::full_pool_lane &&
                          report.cause != Cause::descriptor_shortage;
    text = victim_text(*report.victim) +
           (report.ongoing ? " has been waiting for " + delay
                           : (is_bound ? " ran up to " : " ran ") + delay + " late");
  } else {
    text =
        (report.ongoing ? "the loop has been stalled for " : "the loop was stalled for ") + delay;
  }
  text += report.cause == Cause::unknown
              ? ": the cause is unknown"
              : ": " + time_text(report.blamed) + " went to " + culprit_text(report);
  if (report.suppressed != 0)
    text += " [" + count_text(report.suppressed) + " earlier reports were held back]";
  return text;
}

namespace detail {

bool Reporter::admit(Nanos now, Duration delay) {
  constexpr Nanos interval = 1'000'000'000;
  constexpr Nanos burst = 10;
  const std::scoped_lock lock(mutex_);
  if (recovered_at_ - now > (burst - 1) * interval) {
    // Each that passes here is a tenth worse than the last, so there are few.
    const auto is_as_bad = [&](const Report& earlier) {
      return earlier.delay + earlier.delay / 10 >= delay;
    };
    const auto recent = std::min<std::ptrdiff_t>(burst, std::ssize(latest_));
    if (std::none_of(latest_.end() - recent, latest_.end(), is_as_bad)) return true;
    ++suppressed_;
    ++held_back_in_all_;
    return false;
  }
  recovered_at_ =
      to_nanos(later(TimePoint(Duration(std::max(recovered_at_, now))), Duration(interval)));
  return true;
}

void log_failure_of(const std::function<void()>& action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    report_line([&] { return "a monitor's report failed: " + std::string(error.what()); });
  } catch (...) {
    report_line([] { return "a monitor's report failed"; });
  }
}

void keep_if_among_worst(std::vector<Report>& worst, const Report& report) {
  constexpr std::size_t most = 8;
  if (std::ranges::count(worst, report.number, &Report::number) != 0) return;
  worst.insert(std::ranges::upper_bound(worst, report.delay, std::greater<>(), &Report::delay),
               report);
  if (worst.size() > most) worst.pop_back();
}

void Reporter::add(Report report, Duration at, Undelivered& undelivered) {
  constexpr std::size_t most_kept = 64;
  const std::scoped_lock lock(mutex_);
  report.suppressed = std::exchange(suppressed_, 0);
  report.number = ++made_;
  report.at = at;
  keep_if_among_worst(worst_, report);
  if (latest_.size() == most_kept) latest_.pop_front();
  latest_.push_back(report);
  if (undelivered.size() < most_kept) {
    undelivered.push_back(std::move(report));
  } else {
    suppressed_ = report.suppressed + 1;
  }
}

bool Reporter::deliver_first(Undelivered& undelivered) noexcept {
  // Partner: the store below, on the other thread.
  if (delivering_.exchange(true, std::memory_order_acquire)) return false;
  const Report report = std::move(undelivered.front());
  undelivered.pop_front();
  log_failure_of([&] {
    if (hook_) {
      hook_(report);
    } else {
      report_line([&] { return to_string(report); });
    }
  });
  delivering_.store(false, std::memory_order_release);
  return true;
}

void Reporter::show_in(Snapshot& snapshot) const {
  const std::scoped_lock lock(mutex_);
  snapshot.reports.assign(latest_.begin(), latest_.end());
  snapshot.worst_reports = worst_;
  snapshot.reports_held_back = held_back_in_all_;
}

}  // namespace detail
}  // namespace tickloop
