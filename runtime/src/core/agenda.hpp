// What a loop has to do: which sources are ready, when the others fall due, and whether anything
// keeps the loop alive. Every source updates the agenda, and the scheduler and `Waiting` read it.
// Loop thread only.
#pragma once

#include <algorithm>
#include <array>

#include "core/observer.hpp"
#include "core/source_table.hpp"
#include "inbox/mailbox.hpp"
#include "timers/callback_table.hpp"

namespace tickloop::detail {

class Agenda {
 public:
  /// `completions` is the inbox of `Source::io`, or null if that source has none.
  Agenda(const PromiseContext& promises, Mailbox& mailbox, Inbox* completions) noexcept
      : promises_(promises), mailbox_(mailbox), completions_(completions) {
    deadlines_.fill(never);
  }

  // What is ready.

  void set_ready(Source source, bool ready) noexcept {
    ready_ = ready ? ready_ | bit_of(source) : ready_ & ~bit_of(source);
  }

  /// A source that other threads feed is ready as soon as a post to it has begun.
  [[gnu::always_inline]] SourceMask ready() const noexcept {
    SourceMask ready = ready_;
    if ((ready & bit_of(Source::posted)) == 0 && mailbox_.posts.has_backlog()) [[unlikely]]
      ready |= bit_of(Source::posted);
    if (completions_ != nullptr && !completions_->quiet()) [[unlikely]]
      ready |= bit_of(Source::io);
    return ready;
  }

  bool has_ready_work() const noexcept { return ready() != 0 || promises_.needs_checkpoint; }

  /// Like `has_ready_work`, but a post counts only once its task is published.
  bool can_run() const {
    return ready_ != 0 || promises_.needs_checkpoint || mailbox_.posts.has_task() ||
           (completions_ != nullptr && completions_->has_task());
  }

  /// The inbox by which other threads feed `source`, or null.
  Inbox* inbox_of(Source source) const noexcept {
    if (source == Source::posted) return &mailbox_.posts;
    return source == Source::io ? completions_ : nullptr;
  }

  // What is due.

  void set_deadline(Source source, TimePoint deadline) noexcept {
    if (deadline != deadline_of(source)) {
      deadlines_[static_cast<std::size_t>(source)] = deadline;
      next_deadline_ = std::min(deadline_of(Source::timer), deadline_of(Source::frame));
    }
    announce_change();
  }

  /// Notifies the observer and a waiting application that a deadline has changed, or has become
  /// referenced or unreferenced.
  void announce_change() const noexcept {
    if (observer != nullptr) [[unlikely]]
      observer->on_deadlines_changed();
    promises_.wake_outer_loop();
  }

  TimePoint deadline_of(Source source) const noexcept {
    return deadlines_[static_cast<std::size_t>(source)];
  }
  /// When a timer or a frame next falls due. The start of an idle period does not count, as nothing
  /// is late if it is missed.
  TimePoint next_deadline() const noexcept { return next_deadline_; }
  /// When a loop that waits must wake.
  TimePoint wake_time() const noexcept {
    return std::min(next_deadline_, deadline_of(Source::idle));
  }

  /// For a loop that nothing keeps alive: returns when unreferenced work falls due, or zero if some
  /// is ready. Hooks and idle callbacks do not count, since they never cause a turn themselves.
  TimePoint unreferenced_due() const noexcept {
    return (ready_ & ~bit_of(Source::hook)) != 0 ? TimePoint() : next_deadline_;
  }

  // What keeps the loop alive.

  /// Other threads cannot write to `alive_count`, so their share is read from the mailbox.
  bool alive() const noexcept {
    if (alive_count > 0) [[likely]]
      return true;
    return alive_count + mailbox_.posts.known_backlog() > 0 || promises_.needs_checkpoint ||
           (mailbox_.has_senders() && !mailbox_.posts.closed()) ||
           alive_count + static_cast<AliveCount>(mailbox_.posts.backlog()) > 0;
  }

  /// One for each queued task, referenced callback and referenced resource, and for a frame that is
  /// under way.
  AliveCount alive_count = 0;
  Observer* observer = nullptr;

 private:
  const PromiseContext& promises_;
  Mailbox& mailbox_;
  Inbox* completions_;
  SourceMask ready_ = 0;
  TimePoint next_deadline_ = never;
  std::array<TimePoint, source_count> deadlines_;
};

}  // namespace tickloop::detail
