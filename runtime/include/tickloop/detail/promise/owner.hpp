// Ownership of asynchronous work. Every coroutine, handler, combinator, wait and job is `Work`, and
// belongs to one `Owner` from its creation until it ends. An *owner* cancels and destroys its work
// as a group. Owners form a tree under their loop. Loop thread only.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "tickloop/detail/promise/context.hpp"

namespace tickloop::detail {

class HostOwner;

class Work : public Microtask, public LinkFor<Work> {
 public:
  using Microtask::linked;
  using Microtask::Microtask;
  using Microtask::try_unlink;
  using Microtask::unlink;

  /// Null before the work has begun, and after it has ended.
  [[nodiscard]] Owner* owner() const noexcept { return owner_; }
  [[nodiscard]] Work* as_work() noexcept final { return this; }
  /// The promise that this work will settle, or null.
  [[nodiscard]] virtual PromiseState* promise() const noexcept { return nullptr; }
  [[nodiscard]] virtual bool is_waiting() const noexcept { return false; }
  /// When the current wait began. `never` unless this is a waiting coroutine or handler.
  [[nodiscard]] virtual TimePoint waiting_since() const noexcept { return never; }
  /// The name shown in an await chain. Empty for a coroutine, and for work that chains omit.
  [[nodiscard]] virtual std::string describe() const { return {}; }
  /// True for a coroutine that is on the stack.
  [[nodiscard]] virtual bool is_running() const noexcept { return false; }
  /// The name shown by `keeping_alive`, or empty unless this work itself keeps the loop running.
  [[nodiscard]] virtual std::string keeps_loop_alive_as() const { return {}; }
  /// If this work is a CPU job, or only forwards the outcome of one, returns the job's promise.
  [[nodiscard]] virtual PromiseState* find_job(int /*hops*/) const noexcept { return nullptr; }

  /// Visits the promises that this work waits for, whether or not it is attached to them yet.
  virtual void for_each_source(const std::function<void(const PromiseState*)>& /*visit*/) const {}
  /// Whether `Owner::for_each_waiter` may visit this work.
  [[nodiscard]] virtual bool waits_for_an_owner() const noexcept { return false; }
  /// Whether a `join` of `scope` waits for this.
  [[nodiscard]] virtual bool is_member_of(const Owner& /*scope*/) const noexcept { return false; }
  /// Whether this work was given the token of one of its caller's owners, and that token is
  /// stopped.
  [[nodiscard]] virtual bool was_stopped_by_an_owner() const noexcept { return false; }

  /// Called when the owner has been cancelled, possibly more than once. May end the work.
  virtual void cancel() noexcept {}
  /// Ends the work at once, without running it. For a job, blocks until the job has ended.
  virtual void tear_down() noexcept {
    try_unlink();
    drop();
  }

  // Called when a take or a choice starts, and when it begins to rest; see `PromiseState::Demand`.
  virtual void on_wanted() noexcept {}
  virtual void on_unwanted() noexcept {}
  /// Called when the last handle to the promise is dropped, if `PromiseState::watch_handles` was
  /// called.
  virtual void on_unheld() noexcept {}

  /// Sets the "visited" mark of a traversal and returns its previous value. The traversal must
  /// clear its marks before any other code runs.
  bool exchange_mark(bool mark) const noexcept {
    const bool before = is_marked();
    birth_ = mark ? birth_ | ~birth_of_a_job : birth_ & birth_of_a_job;
    return before;
  }
  [[nodiscard]] bool is_marked() const noexcept { return birth_ > birth_of_a_job; }

 protected:
  /// The highest birth number, so that jobs are ended before any other work.
  static constexpr std::uint64_t birth_of_a_job = ~std::uint64_t{0} >> 1;

  ~Work() { TICKLOOP_ASSERT(owner_ == nullptr); }
  void join(Owner& owner, std::uint64_t birth = ++current_context->births) noexcept;
  void leave() noexcept;

 private:
  friend class Owner;

  Owner* owner_ = nullptr;
  /// The creation order. Work is destroyed newest first, as a stack unwinds. The highest bit is the
  /// mark of `exchange_mark`.
  mutable std::uint64_t birth_ = 0;
};

/// What cancelled or destroyed an owner's work, for the text of errors.
struct Ending {
  const char* by = nullptr;
  Site site{};
  /// A timeout keeps the result of a job that has already finished.
  bool is_timeout = false;
};

class Owner : public LinkFor<Owner>, public LinkFor<OwnerTree> {
 public:
  enum class Bond : std::uint8_t {
    child,
    shield,      ///< The parent's cancellation does not reach it.
    standalone,  ///< A `Scope`, a generator or a simulated host. May outlive its parent.
  };

  Owner() = default;
  virtual ~Owner();

  /// Throws `std::length_error` if the tree would be too deep.
  void attach_to(Owner& parent, Bond bond);
  [[nodiscard]] Owner* parent() const noexcept { return parent_; }
  [[nodiscard]] bool is_within(const Owner& other) const noexcept;
  /// The run of a simulated host that this owner is part of, or null.
  [[nodiscard]] HostOwner* host() const noexcept { return host_; }

  [[nodiscard]] bool cancelled() const noexcept { return cancelled_; }
  /// True while the owner's work is being destroyed. A dead owner also counts as cancelled.
  [[nodiscard]] bool dead() const noexcept { return dead_; }
  [[nodiscard]] const Ending& ending() const noexcept { return ending_; }
  /// The token cannot be stopped until `make_token` has been called.
  [[nodiscard]] const std::stop_token& token() const noexcept { return token_; }
  const std::stop_token& make_token();

  [[nodiscard]] bool has_work() const noexcept { return work_count_ != 0; }
  /// Whether there is any work other than passive waits, which do nothing unless they are awaited.
  [[nodiscard]] bool is_busy() const noexcept { return work_count_ != passive_count_; }
  /// Whether this owner or a descendant has a job.
  [[nodiscard]] bool has_jobs() const noexcept { return jobs_ != 0; }
  /// Whether code of this owner or of a descendant is on the stack.
  [[nodiscard]] bool is_entered() const noexcept;

  /// Returns whether `code` may run now. If not, holds `code` and queues it again when it may run.
  [[nodiscard]] bool admit(Work& code) noexcept { return !hindered_ || admit_hindered(code); }
  /// Notifies `work` of the cancellation in a later task. For work that begins to wait after the
  /// owner was cancelled.
  void cancel_later(Work& work) noexcept;

  /// Stops the tokens of this owner and of the descendants linked by `Bond::child`, then calls
  /// `Work::cancel` on their work. Either step may destroy this owner.
  void cancel(const Ending& ending) noexcept;
  /// Marks this owner and its descendants dead, so that none of their work is resumed.
  void doom(Ending ending) noexcept;
  /// Called after `doom`. Destroys all work except work that is on the stack or waits for such
  /// work. Returns true if nothing is left.
  bool destroy_work() noexcept;
  /// Undoes `doom`, once no work is left.
  void revive() noexcept;
  /// Destroys the work and then calls `on_ended`. Part of this may be deferred until the running
  /// code has left the stack.
  void end(Ending ending) noexcept;
  /// Moves all work and children to `successor`. If there is work, neither owner may be cancelled,
  /// unless `successor` is dead.
  void hand_work_to(Owner& successor) noexcept;

  /// Visits the work of this owner and its descendants.
  void for_each_work(const std::function<void(const Work&)>& visit) const;
  /// Visits the work that waits for this owner as a whole, rather than for one of its promises.
  virtual void for_each_waiter(const std::function<void(Work*)>& visit) { visit(call); }
  /// The name of this owner in an await chain.
  [[nodiscard]] virtual std::string describe_owner() const { return {}; }

  /// The `with_timeout`, `shield` or `with_scope` whose work this owns, or null.
  Work* call = nullptr;
  /// Where a `Scope` was made.
  Site made_at;

 protected:
  // `on_idle`, `on_cancelled` and `on_detached` must not destroy anything.
  /// Called when the owner stops being busy, when a wait ends while it is not busy, and when its
  /// last job ends.
  virtual void on_idle() noexcept {}
  virtual void on_cancelled() noexcept {}
  /// Called when the owner is removed from its parent, as when the parent has ended.
  virtual void on_detached() noexcept {}
  virtual void on_ended() noexcept {}
  void detach() noexcept;

  std::stop_source source_{std::nostopstate};
  HostOwner* host_ = nullptr;
  bool cancelled_from_above_ = false;
  /// True if other threads may use `source_`.
  bool shares_source_ = false;

 private:
  friend class OwnerTree;
  friend class PendingWait;
  friend class Work;

  using WorkList = List<Work, Work>;
  using Sources = std::vector<std::stop_source, HeapAllocator<std::stop_source>>;

  template <class F>
  [[gnu::noinline]] void for_each_owner(const F& visit);
  bool admit_hindered(Work& code) noexcept;
  void add_jobs(std::size_t count) noexcept;
  void remove_jobs(std::size_t count) noexcept;
  void mark_cancelled(const Ending& ending, Sources& sources) noexcept;
  void tell_next(bool in_later_task) noexcept;
  [[nodiscard]] bool has_shield() const noexcept;
  void stop_tokens(bool only_of_jobs) noexcept;
  template <class F>
  void for_youngest_first(std::uint64_t oldest, const F& visit) noexcept;

  /// True if the owner is cancelled or part of a simulated host. If false, `admit` checks nothing
  /// more.
  bool hindered_ = false;
  bool cancelled_ = false;
  bool dead_ = false;
  bool wants_round_ = false;
  Bond bond_ = Bond::standalone;
  /// How many later tasks have rejected waits that began after the cancellation.
  std::uint16_t rounds_ = 0;
  /// An upper bound on the depth in the tree.
  std::uint16_t depth_ = 0;
  std::size_t work_count_ = 0;
  std::size_t passive_count_ = 0;
  /// The number of this owner's own jobs, plus the number of its children that have jobs.
  std::size_t jobs_ = 0;
  // A cancellation moves work through these lists in order: not notified, to be notified, notified.
  WorkList work_;
  WorkList telling_;
  WorkList told_;
  /// Cancelled code that must not unwind while jobs run.
  List<Microtask> held_;
  List<Owner, Owner> children_;
  Owner* parent_ = nullptr;
  std::stop_token token_;
  Ending ending_;
};

[[gnu::always_inline]] inline void Work::join(Owner& owner, std::uint64_t birth) noexcept {
  TICKLOOP_ASSERT(owner_ == nullptr);
  owner_ = &owner;
  birth_ = birth;
  owner.work_.push_back(*this);
  ++owner.work_count_;
}

[[gnu::always_inline]] inline void Work::leave() noexcept {
  TICKLOOP_ASSERT(owner_ != nullptr && owner_->is_busy());
  Owner& owner = *std::exchange(owner_, nullptr);
  LinkFor<Work>::unlink();
  if (RunningCode& running = *current_context->running; running.work == this)
    running.work = nullptr;
  if (--owner.work_count_ == owner.passive_count_) owner.on_idle();
}

/// The owner of the running code. The thread has a loop.
inline Owner& current_owner() noexcept { return *current_context->running->owner; }
/// The root of the tree, which is never cancelled.
Owner& loop_owner() noexcept;
/// The running code's simulated host, or else the root.
Owner& top_owner() noexcept;
void destroy_dying_owners() noexcept;

/// Makes `entered` the owner of the running code for the lifetime of this guard. The destructor may
/// destroy that owner's work.
class EnteredOwner : public RunningCode {
 public:
  [[gnu::always_inline]] explicit EnteredOwner(Owner& entered, Work* code = nullptr) noexcept
      : RunningCode{&entered, code, current_context->running} {
    current_context->running = this;
  }
  EnteredOwner(const EnteredOwner&) = delete;
  EnteredOwner& operator=(const EnteredOwner&) = delete;
  [[gnu::always_inline]] ~EnteredOwner() {
    PromiseContext& context = *current_context;
    TICKLOOP_ASSERT(context.running == this);
    context.running = outer;
    if (context.has_dying_owners) [[unlikely]]
      destroy_dying_owners();
  }
};

}  // namespace tickloop::detail
