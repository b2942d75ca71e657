// Where the loop thread's time went, in enough detail to explain a delay afterwards. Loop thread
// only.
//
// A span is an unbroken stretch of one activity, and an account is what its time is charged to.
// Time is summed by account over an epoch of a few milliseconds, and then added to a bounded
// history. So a flood of millions of tasks costs a few entries. The kernel's statistics are read at
// most once a millisecond, and after a callback that may be reported.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "core/observer.hpp"
#include "monitor/stamp_clock.hpp"
#include "monitor/thread_usage.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

struct Account {
  Site site;
  /// Interned, so that equal labels are one pointer.
  const std::string* label = nullptr;
  Source source = Source::script;
  Activity activity = Activity::application;

  /// Copies field by field. A plain assignment builds the value in memory and reads it back whole,
  /// which stalls the processor.
  void assign(const Account& other) noexcept {
    site = other.site;
    label = other.label;
    source = other.source;
    activity = other.activity;
  }

  Place place() const { return {site, source, label != nullptr ? *label : ""}; }

  friend bool operator==(const Account& left, const Account& right) noexcept {
    return key_of(left.site) == key_of(right.site) && left.label == right.label &&
           left.source == right.source && left.activity == right.activity;
  }
};

/// The total time of each site since the monitor was created. The loop adds to the totals, and any
/// thread may read them.
class SiteTimes {
 public:
  void add(const Account& account, Nanos time, std::uint64_t calls) noexcept;
  /// Returns the totals, including the `time` that `running` has taken so far.
  std::vector<SiteStats> copy(const Account& running, Nanos time) const;

 private:
  struct Total {
    Account account;
    Nanos time = 0;
    std::uint64_t calls = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::tuple<std::uintptr_t, Source, const std::string*>, Total> totals_;
};

class Ledger {
 public:
  /// `usage` is null on the simulated clock.
  Ledger(Nanos now, Nanos threshold, ThreadUsage* usage, SiteTimes& sites);

  Nanos epoch_length() const noexcept { return epoch_length_; }
  bool epoch_is_over(Nanos now) const noexcept { return now - epoch_start_ >= epoch_length_; }

  /// Adds a span that is shorter than an epoch, and holds `count` callbacks.
  void add(const Account& account, Nanos time, std::uint64_t count) noexcept {
    if (open_count_ == 0 || !(open_[recent_].account == account)) [[unlikely]] {
      if (!select(account)) return;
    }
    open_[recent_].time += time;
    open_[recent_].count += count;
  }

  void end_epoch(Nanos now) noexcept;
  /// Ends the current epoch, and records a span of an epoch or more as a separate entry.
  void add_long(const Account& account, Nanos start, Nanos end, std::uint64_t count) noexcept;

  /// Explains the time from `from` to `to`, which is no later than `now`. `victim` is the source
  /// that waited if the profile has strict priorities, and otherwise `Source::script`.
  Report explain(Nanos from, Nanos to, Source victim, Nanos now);

 private:
  struct Entry {
    Account account;
    Nanos time = 0;
    std::uint64_t count = 0;
    Nanos start = 0;
    Nanos end = 0;
    /// Set by `ask_kernel`.
    LostTime lost;
    /// True if the entry is one span, not a sum of short spans.
    bool is_long = false;
  };

  static constexpr std::size_t history_size = 16'384;

  bool select(Account account) noexcept;
  void flush(Nanos end) noexcept;
  /// Reads the time lost since the last call, and divides it among the entries added since then.
  void ask_kernel() noexcept;
  void append(const Entry& entry) noexcept;
  struct Suspect;
  /// Sums by account. Spans that each cover an eighth of the interval or more are summed
  /// separately, with `is_long` set.
  std::vector<Entry> totals(Nanos from, Nanos to) const;

  ThreadUsage* usage_;
  SiteTimes& sites_;
  Nanos threshold_;
  Nanos epoch_length_;
  Nanos epoch_start_;
  Nanos asked_at_;
  std::uint64_t appended_when_asked_ = 0;
  /// The current epoch's entries. Once half are used, new entries omit the label. Time that still
  /// finds no entry goes unexplained.
  std::array<Entry, 64> open_;
  std::size_t open_count_ = 0;
  std::size_t recent_ = 0;
  std::vector<Entry> history_;
  std::uint64_t appended_ = 0;
};

}  // namespace tickloop::detail
