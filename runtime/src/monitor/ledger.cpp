#include "monitor/ledger.hpp"

#include <algorithm>
#include <span>

#include "core/source_table.hpp"

namespace tickloop::detail {
namespace {

bool is_user_code(Activity activity) noexcept { return activity < Activity::asleep; }

constexpr Nanos time_between_questions = 1'000'000;

bool outranks(Source work, Source victim) noexcept {
  if (victim == Source::script || work == victim) return false;
  return first_row_of(bit_of(work)).browser == BrowserRole::urgent ||
         first_row_of(bit_of(victim)).browser == BrowserRole::background;
}

}  // namespace

/// Sums the time attributed to one cause, and remembers the account with the largest share.
struct Ledger::Suspect {
  Cause cause = Cause::unknown;
  Nanos time = 0;
  std::uint64_t count = 0;
  LostTime lost;
  const Account* chief = nullptr;
  Nanos chief_time = 0;

  void merge(const Suspect& other) noexcept {
    time += other.time;
    count += other.count;
    lost += other.lost;
    if (other.chief_time <= chief_time) return;
    chief = other.chief;
    chief_time = other.chief_time;
  }
  void add(const Entry& sum, Nanos share) noexcept {
    merge({cause, share, sum.count, sum.lost, &sum.account, share});
  }

  /// Returns the cause that fits the count and the lost time. For the callbacks of one site.
  Cause cause_by_shape() const noexcept {
    constexpr std::uint64_t fewest_in_a_flood = 8;
    const Cause each = lost.cause_within(time);
    return each == Cause::long_callback && count >= fewest_in_a_flood ? Cause::task_flood : each;
  }
};

void SiteTimes::add(const Account& account, Nanos time, std::uint64_t calls) noexcept {
  constexpr std::size_t most = 4096;
  constexpr std::size_t most_with_labels = 3072;
  const std::scoped_lock lock(mutex_);
  std::tuple key(key_of(account.site), account.source, account.label);
  if (totals_.size() >= most_with_labels && !totals_.contains(key)) std::get<2>(key) = nullptr;
  if (totals_.size() == most && !totals_.contains(key)) return;
  try {
    Total& total = totals_.try_emplace(key, Total{{account.site, std::get<2>(key), account.source}})
                       .first->second;
    total.time += time;
    total.calls += calls;
  } catch (const std::bad_alloc&) {
    return;  // Drop this entry rather than disturb the loop.
  }
}

std::vector<SiteStats> SiteTimes::copy(const Account& running, Nanos time) const {
  std::vector<Total> totals;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, total] : totals_) totals.push_back(total);
  }
  if (const Account account{running.site, running.label, running.source}; time > 0) {
    const auto found = std::ranges::find(totals, account, &Total::account);
    (found != totals.end() ? *found : totals.emplace_back(Total{account})).time += time;
  }
  std::ranges::sort(totals, std::greater<>(), &Total::time);
  std::vector<SiteStats> sites;
  for (const Total& total : totals)
    sites.push_back({total.account.place(), Duration(total.time), total.calls});
  return sites;
}

Ledger::Ledger(Nanos now, Nanos threshold, ThreadUsage* usage, SiteTimes& sites)
    : usage_(usage),
      sites_(sites),
      threshold_(threshold),
      epoch_length_(std::clamp<Nanos>(threshold / 25, 50'000, 10'000'000)),
      epoch_start_(now),
      asked_at_(now) {
  history_.reserve(history_size);
}

bool Ledger::select(Account account) noexcept {
  std::size_t index = 0;
  while (index < open_count_ && !(open_[index].account == account)) ++index;
  if (index == open_count_ && index >= open_.size() / 2 &&
      std::exchange(account.label, nullptr) != nullptr)
    return select(account);
  if (index == open_.size()) return false;
  if (index == open_count_) open_[open_count_++] = {account};
  recent_ = index;
  return true;
}

void Ledger::end_epoch(Nanos now) noexcept {
  flush(now);
  if (now - asked_at_ >= time_between_questions) ask_kernel();
}

void Ledger::add_long(const Account& account, Nanos start, Nanos end,
                      std::uint64_t count) noexcept {
  flush(start);
  append({account, end - start, count, start, end, {}, true});
  epoch_start_ = end;
  const bool may_be_reported =
      is_user_code(account.activity) && end - start >= std::max<Nanos>(threshold_ / 2, 150'000);
  if (may_be_reported || end - asked_at_ >= time_between_questions) ask_kernel();
}

void Ledger::flush(Nanos end) noexcept {
  for (Entry& entry : std::span(open_).first(open_count_)) {
    entry.start = epoch_start_;
    entry.end = end;
    append(entry);
  }
  open_count_ = 0;
  epoch_start_ = end;
}

void Ledger::ask_kernel() noexcept {
  const std::uint64_t first =
      std::max(std::exchange(appended_when_asked_, appended_), appended_ - history_.size());
  const Nanos wall = epoch_start_ - std::exchange(asked_at_, epoch_start_);
  if (first == appended_) return;
  const auto for_each_entry = [&](const auto& visit) {
    for (std::uint64_t index = first; index < appended_; ++index)
      visit(history_[index % history_size]);
  };
  Nanos outside = 0;
  for_each_entry([&](const Entry& entry) {
    outside += is_user_code(entry.account.activity) ? 0 : entry.time;
  });
  LostTime lost = usage_ != nullptr ? usage_->since_last_call(wall, outside) : LostTime();
  // If a long span has just ended, all the lost time is attributed to it, as the likeliest cause.
  const Entry& last = history_[(appended_ - 1) % history_size];
  if (last.is_long && !is_user_code(last.account.activity)) lost = {};
  for_each_entry([&](Entry& entry) {
    if (!is_user_code(entry.account.activity)) return;
    entry.lost = lost * (!last.is_long     ? ratio(entry.time, wall - outside)
                         : &entry == &last ? 1
                                           : 0);
    entry.lost.preempted = std::min(entry.lost.preempted, entry.time);
    entry.lost.blocked = std::min(entry.lost.blocked, entry.time - entry.lost.preempted);
    // A long microtask is blamed itself, like a callback, unless it was long only because its chain
    // was preempted there.
    if (entry.is_long && (entry.lost.preempted < entry.time / 2 ||
                          entry.time - entry.lost.preempted > threshold_ / 2))
      entry.account.activity = Activity::callback;
  });
}

void Ledger::append(const Entry& entry) noexcept {
  if (is_user_code(entry.account.activity)) sites_.add(entry.account, entry.time, entry.count);
  if (history_.size() < history_size) {
    history_.push_back(entry);
  } else {
    history_[appended_ % history_size] = entry;
  }
  ++appended_;
}

std::vector<Ledger::Entry> Ledger::totals(Nanos from, Nanos to) const {
  std::vector<Entry> sums;
  std::map<std::tuple<std::uintptr_t, const std::string*, Source, Activity, bool>, std::size_t>
      places;
  for (std::size_t age = 1; age <= history_.size(); ++age) {
    const Entry& entry = history_[(appended_ - age) % history_size];
    if (entry.end <= from) break;
    const double share =
        ratio(std::min(entry.end, to) - std::max(entry.start, from), entry.end - entry.start);
    if (share <= 0) continue;
    const auto& [site, label, source, activity] = entry.account;
    const bool is_long = entry.is_long && scaled(entry.time, share) >= (to - from) / 8;
    const auto [place, is_new] =
        places.try_emplace({key_of(site), label, source, activity, is_long}, sums.size());
    if (is_new) sums.push_back({.account = entry.account, .is_long = is_long});
    Entry* sum = &sums[place->second];
    sum->time += scaled(entry.time, share);
    sum->count += std::min<std::uint64_t>(
        entry.count, static_cast<std::uint64_t>(
                         std::max<Nanos>(scaled(static_cast<Nanos>(entry.count), share), 1)));
    sum->lost += entry.lost * share;
  }
  return sums;
}

Report Ledger::explain(Nanos from, Nanos to, Source victim, Nanos now) {
  flush(now);
  ask_kernel();
  const std::vector<Entry> sums = totals(from, to);
  Suspect os{Cause::os_not_running};
  Suspect application{Cause::host_not_stepping};
  Suspect microtasks{Cause::microtask_chain};
  Suspect ticks{Cause::tick_chain};
  Suspect priority{Cause::higher_priority};
  struct OneSite {
    Suspect all;
    Suspect long_spans;
    std::map<const std::string*, Suspect> labels;
  };
  std::map<std::pair<std::uintptr_t, Source>, OneSite> sites;

  for (const Entry& sum : sums) {
    const Account& account = sum.account;
    const bool starved_of_cpu = sum.lost.is_the_fault_of_the_os(sum.time, threshold_);
    if (account.activity == Activity::asleep || starved_of_cpu) {
      os.add(sum, starved_of_cpu ? sum.lost.preempted : sum.time);
    } else if (account.activity == Activity::application) {
      application.add(sum, sum.time);
    } else if (account.activity == Activity::microtask_chain) {
      microtasks.add(sum, sum.time);
    } else if (account.activity == Activity::tick_chain) {
      ticks.add(sum, sum.time);
    } else if (account.activity == Activity::callback) {
      OneSite& site = sites[{key_of(account.site), account.source}];
      site.all.add(sum, sum.time);
      if (sum.is_long) site.long_spans.add(sum, sum.time);
      if (sum.is_long && account.label != nullptr) site.labels[account.label].add(sum, sum.time);
    }
  }

  Suspect single;
  for (const auto& [key, site] : sites) {
    // Many short callbacks from the same site do not turn a few long ones into a flood.
    Suspect main_part = site.long_spans.time > site.all.time / 2 ? site.long_spans : site.all;
    for (const auto& [label, labelled] : site.labels) {
      if (labelled.time > (to - from) / 2) main_part = labelled;
    }
    Suspect suspect = main_part.time >= (to - from) / 2 ? main_part : site.all;
    suspect.cause = main_part.cause_by_shape();
    suspect.count = std::max<std::uint64_t>(main_part.count, 1);
    if (suspect.cause == Cause::task_flood && outranks(key.second, victim)) priority.merge(suspect);
    if (suspect.time > single.time) single = suspect;
  }

  const Suspect chief =
      std::ranges::max({priority, single, microtasks, ticks, application, os}, {}, &Suspect::time);
  Report report{.delay = Duration(to - from)};
  if (chief.time < (to - from) / 2 || chief.chief == nullptr) return report;
  report.cause = chief.cause;
  report.blamed = Duration(std::min(chief.time, to - from));
  if (chief.cause == Cause::os_not_running) return report;
  report.count = chief.cause == Cause::host_not_stepping ? 0 : chief.count;
  report.culprit = chief.chief->place();
  if (chief.chief_time < chief.time / 2) report.culprit->label.clear();  // No label dominates.
  return report;
}

}  // namespace tickloop::detail
