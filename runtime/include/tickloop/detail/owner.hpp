// Work that can be ended as a whole, for `Scope` and `with_timeout`. Loop thread only.
//
// While an owner is entered, it adopts each coroutine that suspends, each promise handler and each
// wait. It is entered again whenever one of those runs, so it owns all that they start in turn.
// Code without an owner pays one test of a pointer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <utility>

#include "tickloop/detail/loop_state.hpp"

namespace tickloop::detail {

/// Something that an `Owner` may have adopted.
class Owned : public Link {
 public:
  [[nodiscard]] Owner* owner() const noexcept { return owner_; }

 protected:
  ~Owned() = default;

 private:
  friend class Owner;

  Owner* owner_ = nullptr;
};

/// Code that has yet to run, or what such code needs.
class Continuation : public Owned {
 public:
  /// Makes sure that it is not run, and destroys nothing.
  virtual void withdraw() noexcept = 0;
  virtual void destroy() noexcept = 0;
  /// Whether it holds the captures of a coroutine, which is the next in order of birth.
  [[nodiscard]] virtual bool holds_captures() const noexcept { return false; }

  /// Continuations are destroyed youngest first, as a stack unwinds.
  std::uint64_t birth = 0;

 protected:
  ~Continuation() { leave_owner(); }
  void leave_owner() noexcept;
};

/// A wait that an owner can end.
class OwnedWait : public Owned {
 public:
  /// May be called more than once, and may destroy this.
  virtual void cancel() noexcept = 0;
  /// Whether it was cancelled, and still runs on another thread.
  [[nodiscard]] virtual bool is_ending() const noexcept { return false; }
  /// Follows `cancel`: blocks while it may use borrowed memory, and lets go of what it was given.
  virtual void end_now() noexcept {}

 protected:
  ~OwnedWait() { leave_owner(); }

  /// If it `borrows`, it may use the memory of the owner's coroutines until it has left.
  void join_current_owner(bool borrows) noexcept;
  void leave_owner() noexcept;

 private:
  friend class Owner;

  bool borrows_ = false;
};

class Owner final : public OnLoopHeap {
 public:
  /// Once `stop` is requested, the code is held back while jobs borrow, since it would unwind under
  /// them. `as_wait` stands for this among the waits of an outer owner, and may be null.
  Owner(std::stop_token stop, OwnedWait* as_wait) noexcept
      : stop_(std::move(stop)), as_wait_(as_wait) {}

  /// While this lives, `owner` is the owner of the running code. It may be null.
  class Entered {
   public:
    explicit Entered(Owner* owner) noexcept;
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
    ~Entered();

   private:
    Owner* owner_;
    Owner* outer_;
  };

  /// Destroys the work without running it, after blocking until no job of it runs. Code that is on
  /// the stack is destroyed when it has suspended.
  struct DestroyWork {
    void operator()(Owner* owner) const noexcept;
  };

  void adopt(Continuation& continuation, std::uint64_t birth) noexcept;
  /// Gives a job that runs `job` with this entered. If that throws, `job` is untouched.
  Job& adopt(Job& job, std::uint64_t birth, const State* promise);
  /// Gives all the work to `heir`, or to nobody.
  void bequeath_to(Owner* heir) noexcept;

  /// For work that has been told to stop: queues `done` once it has ended. What is left after a
  /// second is destroyed. `done` is dropped if this owner ends first, and may be unlinked.
  void wind_down(Job& done, Site site) noexcept;
  /// Queues `job` once no job borrows any more. There must be one that does.
  void after_borrowers(Job& job) noexcept { held_back_.push_back(job); }
  [[nodiscard]] bool has_borrowers() const noexcept { return borrowers_ != 0; }
  [[nodiscard]] Owner* outer() const noexcept {
    return as_wait_ != nullptr && as_wait_->linked() ? as_wait_->owner() : nullptr;
  }
  [[nodiscard]] std::uint64_t running_birth() const noexcept { return running_birth_; }
  /// No code is left to run, and no job borrows from it.
  [[nodiscard]] bool quiet() const noexcept { return continuations_.empty() && borrowers_ == 0; }

 private:
  friend class Continuation;
  friend class OwnedWait;
  class OwnedJob;

  /// Sees whether winding down is over, in a microtask.
  class Check final : public Job {
   public:
    explicit Check(Owner& owner) noexcept : Job(Site()), owner_(owner) {}
    void run() override { owner_.check_winding_down(); }
    void drop() noexcept override {}
    [[nodiscard]] const char* describe() const noexcept override { return nullptr; }

   private:
    Owner& owner_;
  };

  void adopt(OwnedWait& wait, bool borrows) noexcept;
  [[nodiscard]] bool can_finish() const noexcept {
    return borrowers_ == 0 && (grace_is_over_ || continuations_.empty());
  }
  void add_borrower() noexcept;
  void remove_borrower() noexcept;
  Continuation* spare_running_captures() noexcept;
  void spare_callers_of_running_code() noexcept;
  void cancel_waits() noexcept;
  void destroy_work() noexcept;
  void destroy_continuations() noexcept;
  void on_member_left() noexcept;
  void start_grace(Site site) noexcept;
  void end_grace(Site site) noexcept;
  void check_winding_down() noexcept;
  void stop_winding_down() noexcept;

  std::stop_token stop_;
  OwnedWait* as_wait_;
  List<Job> held_back_;
  List<Continuation> continuations_;
  List<OwnedWait> waits_;
  std::size_t borrowers_ = 0;
  /// How many times this is entered now, and the birth of the continuation that is running.
  std::size_t entries_ = 0;
  std::uint64_t running_birth_ = 0;
  bool ended_ = false;

  List<Job> when_wound_down_;
  Check check_{*this};
  TimerId grace_timer_;
  bool grace_is_over_ = false;
};

using OwnerPointer = std::unique_ptr<Owner, Owner::DestroyWork>;

/// While it lives, waits end as `unwanted`, and a promise that is abandoned rejects in that way.
class DestroyingWork {
 public:
  DestroyingWork() noexcept : was_(std::exchange(current_loop->destroying_work, true)) {
    make_reason();
  }
  DestroyingWork(const DestroyingWork&) = delete;
  DestroyingWork& operator=(const DestroyingWork&) = delete;
  ~DestroyingWork() { current_loop->destroying_work = was_; }

 private:
  static void make_reason() noexcept;

  bool was_;
};

/// What to queue or attach in place of `job`. If that throws, `job` is untouched.
[[gnu::always_inline]] inline Job& owned(LoopState& loop, Job& job, std::uint64_t birth,
                                         const State* promise = nullptr) {
  if (loop.owner == nullptr) [[likely]]
    return job;
  return loop.owner->adopt(job, birth, promise);
}

/// For a job that must not be lost: without memory to adopt it, it goes without an owner.
inline Job& owned_if_possible(LoopState& loop, Job& job, std::uint64_t birth,
                              const State* promise = nullptr) noexcept {
  try {
    return owned(loop, job, birth, promise);
  } catch (const std::bad_alloc&) {
    return job;
  }
}

/// The same for the running job, which queues or attaches itself once more.
inline Job& owned_again(Job& job) noexcept {
  LoopState& loop = *current_loop;
  return loop.owner == nullptr
             ? job
             : owned_if_possible(loop, job, loop.owner->running_birth(), loop.running_promise);
}

Job& adopt_or_drop(LoopState& loop, Job& job);

/// The same for a job that is new. If that throws, `job` is dropped.
[[gnu::always_inline]] inline Job& owned(Job& job) {
  if (current_loop->owner == nullptr) [[likely]]
    return job;
  return adopt_or_drop(*current_loop, job);
}

}  // namespace tickloop::detail
