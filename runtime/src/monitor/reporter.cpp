#include "monitor/reporter.hpp"

#include <algorithm>

#include "base/non_blocking.hpp"

namespace tickloop::detail {

bool Reporter::admit(Nanos now, Duration delay) {
  constexpr Nanos interval = 1'000'000'000;
  constexpr Nanos burst = 10;
  const std::scoped_lock lock(mutex_);
  // One stall delays many callbacks. Their reports leave half of the burst for the next stall.
  const bool is_same_incident = now - delay.count() < admitted_at_;
  if (recovered_at_ - now > (is_same_incident ? burst / 2 - 1 : burst - 1) * interval) {
    // Over the limit, admit only a delay 10% worse than every recent report, so that few pass.
    const auto is_as_bad = [&](const Report& earlier) {
      return earlier.delay + earlier.delay / 10 >= delay;
    };
    const auto recent = std::min<std::ptrdiff_t>(burst, std::ssize(latest_));
    if (std::none_of(latest_.end() - recent, latest_.end(), is_as_bad)) return true;
    ++suppressed_;
    ++held_back_in_all_;
    return false;
  }
  admitted_at_ = now;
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
  if (undelivered.reports_.size() < most_kept) {
    undelivered.reports_.push_back(std::move(report));
    undelivered.size_.add(1);
  } else {
    suppressed_ = report.suppressed + 1;
  }
}

bool Reporter::deliver_first(Undelivered& undelivered) noexcept {
  // Partner: the store below, on the other thread.
  if (undelivered.empty() || delivering_.exchange(true, std::memory_order_acquire)) return false;
  const OnExit done([this] { delivering_.store(false, std::memory_order_release); });
  std::unique_lock lock(mutex_);
  if (undelivered.reports_.empty()) return false;
  const Report report = std::move(undelivered.reports_.front());
  undelivered.reports_.pop_front();
  undelivered.size_.set(undelivered.reports_.size());
  lock.unlock();
  log_failure_of([&] {
    if (hook_) {
      hook_(report);
    } else {
      report_line([&] { return to_string(report); });
    }
  });
  return true;
}

void Reporter::show_in(Snapshot& snapshot) const {
  const std::scoped_lock lock(mutex_);
  snapshot.reports.assign(latest_.begin(), latest_.end());
  snapshot.worst_reports = worst_;
  snapshot.reports_held_back = held_back_in_all_;
}

}  // namespace tickloop::detail
