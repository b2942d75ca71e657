#include "monitor/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace tickloop::detail {
namespace {

bool is_user_code(Activity activity) noexcept { return activity < Activity::asleep; }

Nanos scaled(Nanos value, double factor) noexcept {
  return std::llround(static_cast<double>(value) * factor);
}

double ratio(Nanos part, Nanos whole) noexcept {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

bool outranks(Source work, Source victim) noexcept {
  if (victim == Source::script || work == victim) return false;
  return work == Source::user_blocking || victim == Source::background;
}

/// Sums what points to one cause, and remembers the account with the most of it.
struct Suspect {
  Cause cause = Cause::unknown;
  Nanos time = 0;
  std::uint64_t count = 0;
  const Account* chief = nullptr;
  Nanos chief_time = 0;

  void add(const Account& account, Nanos share, std::uint64_t callbacks) noexcept {
    time += share;
    count += callbacks;
    if (share <= chief_time) return;
    chief = &account;
    chief_time = share;
  }
};

}  // namespace

Ledger::Ledger(Nanos now, Nanos threshold, ThreadUsage* usage)
    : usage_(usage),
      epoch_length_(std::clamp<Nanos>(threshold / 25, 20'000, 10'000'000)),
      epoch_start_(now) {
  history_.reserve(history_size);
}

bool Ledger::select(const Account& account) noexcept {
  std::size_t index = 0;
  while (index < open_count_ && !(open_[index].account == account)) ++index;
  if (index == open_.size()) return false;
  if (index == open_count_) open_[open_count_++] = {account};
  recent_ = index;
  return true;
}

Nanos Ledger::open_time_outside_callbacks() const noexcept {
  Nanos time = 0;
  for (const Entry& entry : std::span(open_).first(open_count_))
    time += is_user_code(entry.account.activity) ? 0 : entry.time;
  return time;
}

ThreadUsage::OffCpu Ledger::sample(Nanos now, Nanos outside) noexcept {
  if (usage_ == nullptr) return {};
  return usage_->since_last_call(now - epoch_start_, outside + open_time_outside_callbacks());
}

void Ledger::end_epoch(Nanos now) noexcept { flush(now, sample(now, 0)); }

void Ledger::add_long(const Account& account, Nanos start, Nanos end) noexcept {
  const Nanos time = end - start;
  ThreadUsage::OffCpu off_cpu = sample(end, is_user_code(account.activity) ? 0 : time);
  if (!is_user_code(account.activity)) off_cpu = {};
  off_cpu.preempted = std::min(off_cpu.preempted, time);
  off_cpu.blocked = std::min(off_cpu.blocked, time - off_cpu.preempted);
  flush(start, {});
  Entry entry{account, time, 1, start, end, off_cpu};
  // A long microtask answers for itself, unless it was only the link at which a chain was
  // preempted.
  if (is_user_code(account.activity) && off_cpu.preempted < time / 2)
    entry.account.activity = Activity::callback;
  append(entry);
  epoch_start_ = end;
}

void Ledger::flush(Nanos end, ThreadUsage::OffCpu off_cpu) noexcept {
  const Nanos in_callbacks = end - epoch_start_ - open_time_outside_callbacks();
  for (Entry& entry : std::span(open_).first(open_count_)) {
    const double share = is_user_code(entry.account.activity) ? ratio(entry.time, in_callbacks) : 0;
    entry.off_cpu = {scaled(off_cpu.blocked, share), scaled(off_cpu.preempted, share)};
    entry.start = epoch_start_;
    entry.end = end;
    append(entry);
  }
  open_count_ = 0;
  epoch_start_ = end;
}

void Ledger::append(const Entry& entry) noexcept {
  if (history_.size() < history_size) {
    history_.push_back(entry);
  } else {
    history_[appended_ % history_size] = entry;
  }
  ++appended_;
}

std::vector<Ledger::Entry> Ledger::totals(Nanos from, Nanos to) const {
  std::vector<Entry> sums;
  for (std::size_t age = 1; age <= history_.size(); ++age) {
    const Entry& entry = history_[(appended_ - age) % history_size];
    if (entry.end <= from) break;
    const double share =
        ratio(std::min(entry.end, to) - std::max(entry.start, from), entry.end - entry.start);
    if (share <= 0) continue;
    auto sum = std::ranges::find(sums, entry.account, &Entry::account);
    if (sum == sums.end()) sum = sums.insert(sum, {entry.account});
    sum->time += scaled(entry.time, share);
    sum->count += std::min<std::uint64_t>(
        entry.count, static_cast<std::uint64_t>(
                         std::max<Nanos>(scaled(static_cast<Nanos>(entry.count), share), 1)));
    sum->off_cpu.blocked += scaled(entry.off_cpu.blocked, share);
    sum->off_cpu.preempted += scaled(entry.off_cpu.preempted, share);
  }
  return sums;
}

Report Ledger::explain(Nanos from, Nanos to, Source victim) const {
  constexpr std::uint64_t fewest_in_a_flood = 8;
  const std::vector<Entry> sums = totals(from, to);
  Suspect os{Cause::os_not_running};
  Suspect host{Cause::host_not_stepping};
  Suspect microtasks{Cause::microtask_chain};
  Suspect ticks{Cause::tick_chain};
  Suspect priority{Cause::higher_priority};
  Suspect single;

  for (const Entry& sum : sums) {
    const Account& account = sum.account;
    // Code that mostly had the CPU answers for all of its time: a busy machine only stretched it.
    const bool starved_of_cpu = sum.off_cpu.preempted > sum.time / 4 * 3;
    if (account.activity == Activity::asleep || starved_of_cpu) {
      os.add(account, starved_of_cpu ? sum.off_cpu.preempted : sum.time, 0);
    } else if (account.activity == Activity::host) {
      host.add(account, sum.time, 0);
    } else if (account.activity == Activity::microtask_chain) {
      microtasks.add(account, sum.time, sum.count);
    } else if (account.activity == Activity::tick_chain) {
      ticks.add(account, sum.time, sum.count);
    } else if (account.activity == Activity::callback) {
      const bool blocked = sum.off_cpu.blocked > (sum.time - sum.off_cpu.preempted) / 2;
      const bool many = sum.count >= fewest_in_a_flood;
      if (!blocked && many && outranks(account.source, victim))
        priority.add(account, sum.time, sum.count);
      if (sum.time <= single.time) continue;
      single = {blocked ? Cause::blocking_call
                : many  ? Cause::task_flood
                        : Cause::long_callback,
                sum.time, sum.count, &account};
    }
  }

  const Suspect chief =
      std::ranges::max({priority, single, microtasks, ticks, host, os}, {}, &Suspect::time);
  Report report{.delay = Duration(to - from)};
  if (chief.time < (to - from) / 2 || chief.chief == nullptr) return report;
  report.cause = chief.cause;
  report.blamed = Duration(std::min(chief.time, to - from));
  report.count = chief.count;
  if (chief.cause != Cause::os_not_running) report.culprit = chief.chief->place();
  return report;
}

}  // namespace tickloop::detail
