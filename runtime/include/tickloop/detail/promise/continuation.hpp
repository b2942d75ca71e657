// Work that waits for one promise: a coroutine or a handler. Loop thread only.
#pragma once

#include "tickloop/detail/promise/locals.hpp"
#include "tickloop/detail/promise/state.hpp"

namespace tickloop::detail {

/// Ends the wait of cancelled `work` for `source`: points `source` at a new rejected promise and
/// queues `reaction`. The original promise is not affected. Does nothing if it is no longer pending
/// or is winding down.
void interrupt(Work& work, Microtask& reaction, Handle<PromiseState>& source) noexcept;

/// Called before `work` waits for `source`. If the owner is already cancelled, schedules the
/// cancellation of this wait.
[[gnu::always_inline]] inline void note_wait(Work& work, const PromiseState& source) noexcept {
  if (work.owner()->cancelled()) [[unlikely]] {
    if (source.pending() && !source.is_winding_down()) work.owner()->cancel_later(work);
  }
}

class Continuation : public Work {
 public:
  using Work::Work;

  [[nodiscard]] bool is_waiting() const noexcept final {
    return source_.get() != nullptr && source_->pending();
  }
  [[nodiscard]] TimePoint waiting_since() const noexcept final {
    return is_waiting() ? since_ : never;
  }
  void for_each_source(const std::function<void(const PromiseState*)>& visit) const final {
    visit(source_.get());
  }
  void cancel() noexcept final {
    if (source_.get() != nullptr) interrupt(*this, *this, source_);
  }

 protected:
  ~Continuation() = default;

  // Either function may call `drop` on this object before it returns.
  [[gnu::always_inline]] void attach_to_source() noexcept {
    begin_wait();
    source_->attach(*this);
  }
  /// Like `attach_to_source`, but a rejection stays unhandled.
  void observe_source() noexcept {
    begin_wait();
    source_->observe(*this);
  }

  template <class T>
  [[nodiscard]] StateOf<T>& source_as() const noexcept {
    return static_cast<StateOf<T>&>(*source_);
  }
  [[nodiscard]] PromiseState* job_of_source(int hops) const noexcept {
    return hops != 0 && source_.get() != nullptr && source_->maker() != nullptr
               ? source_->maker()->find_job(hops - 1)
               : nullptr;
  }

  Handle<PromiseState> source_;

 private:
  [[gnu::always_inline]] void begin_wait() noexcept {
    if (!source_->pending()) return;
    since_ = current_context->recent_time.get();
    note_wait(*this, *source_);
  }

  TimePoint since_ = never;
};

}  // namespace tickloop::detail
