#include "loop/checkpoint.hpp"

namespace tickloop::detail {
namespace {

/// A list of rejections holds a handle to each; this takes it over.
Handle<State> pop_rejection(List<State>& rejections) noexcept {
  Handle<State> rejected(&rejections.pop_front());
  rejected->drop_handle();
  return rejected;
}

}  // namespace

void Checkpoint::drain() {
  do {
    if (stage_ == Stage::ticks) {
      run_jobs(loop_.ticks);
      stage_ = Stage::microtasks;
    }
    if (stage_ == Stage::microtasks) {
      run_jobs(loop_.microtasks);
      if (loop_.ticks.empty() && !loop_.unhandled.empty()) [[unlikely]] {
        if (rules_.phases) {
          reporting_.splice(loop_.unhandled);
          stage_ = Stage::reports;
        } else {
          queue_reports();
        }
      }
    }
    if (stage_ == Stage::reports) [[unlikely]]
      report_batch();
    stage_ = Stage::ticks;
  } while (has_work());
}

inline void Checkpoint::run_jobs(List<Job>& jobs) {
  while (!jobs.empty()) {
    try {
      jobs.pop_front().run();
    } catch (...) {
      hooks_.report_error();
    }
  }
}

void Checkpoint::queue_reports() {
  while (!loop_.unhandled.empty()) {
    auto task = [this, rejected = Handle<State>(&loop_.unhandled.front())] {
      --queued_reports_;
      if (!rejected->handled()) report(*rejected);
    };
    loop_.post(std::move(task), Site(), Admission::ignore_close);
    ++queued_reports_;
    pop_rejection(loop_.unhandled);
  }
}

void Checkpoint::report_batch() {
  while (!reporting_.empty()) {
    try {
      report(*pop_rejection(reporting_));
    } catch (...) {
      hooks_.report_error();
    }
  }
}

void Checkpoint::report(State& rejected) {
  rejected.mark_reported();
  if (!hooks_.unhandled_rejection) std::rethrow_exception(rejected.reason());
  hooks_.unhandled_rejection(rejected.reason());
}

bool Checkpoint::discard() noexcept {
  const bool had_work = has_work();
  stage_ = Stage::ticks;
  queued_reports_ = 0;
  while (!loop_.ticks.empty()) loop_.ticks.pop_front().drop();
  while (!loop_.microtasks.empty()) loop_.microtasks.pop_front().drop();
  reporting_.splice(loop_.unhandled);
  while (!reporting_.empty()) pop_rejection(reporting_);
  return had_work;
}

}  // namespace tickloop::detail
