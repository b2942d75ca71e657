// Work that waits for one promise: a coroutine or a handler. Loop thread only.
#pragma once

#include "tickloop/detail/promise/locals.hpp"
#include "tickloop/detail/promise/state.hpp"

namespace tickloop::detail {

/// For `work` that is cancelled. Unless `source` has settled or is winding down, this leaves it
/// alone, puts a rejected promise in its place, and queues `reaction`.
void interrupt(Work& work, Microtask& reaction, Handle<PromiseState>& source) noexcept;

/// For `work` that is about to wait for `source`.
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

  // Either may drop this at once.
  [[gnu::always_inline]] void attach_to_source() noexcept {
    begin_wait();
    source_->attach(*this);
  }
  /// A rejection stays unhandled.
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
