// Who owns what. Every coroutine, handler, combinator, wait and job is `Work` of one `Owner`, from
// when it is made until it has ended. Owners form a tree under their loop. Loop thread only.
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

  /// Null before it has begun, and once it has ended.
  [[nodiscard]] Owner* owner() const noexcept { return owner_; }
  [[nodiscard]] Work* as_work() noexcept final { return this; }
  /// The promise that it is to settle, if any.
  [[nodiscard]] virtual PromiseState* promise() const noexcept { return nullptr; }
  [[nodiscard]] virtual bool is_waiting() const noexcept { return false; }
  /// `never` unless it is a coroutine or a handler that waits.
  [[nodiscard]] virtual TimePoint waiting_since() const noexcept { return never; }
  /// What a chain of awaits calls it. Empty for a coroutine, and for what a chain leaves out.
  [[nodiscard]] virtual std::string describe() const { return {}; }
  /// For a coroutine that is on the stack.
  [[nodiscard]] virtual bool is_running() const noexcept { return false; }
  /// What `keeping_alive` calls it, if it keeps the loop running by itself.
  [[nodiscard]] virtual std::string keeps_loop_alive_as() const { return {}; }
  /// The promise of a CPU job that this is, or whose outcome it only passes on.
  [[nodiscard]] virtual PromiseState* find_job(int /*hops*/) const noexcept { return nullptr; }

  /// The promises that it waits for, whether or not it is attached to them yet.
  virtual void for_each_source(const std::function<void(const PromiseState*)>& /*visit*/) const {}
  /// Whether `Owner::for_each_waiter` may visit it.
  [[nodiscard]] virtual bool waits_for_an_owner() const noexcept { return false; }
  /// Whether a `join` of `scope` waits for this.
  [[nodiscard]] virtual bool is_member_of(const Owner& /*scope*/) const noexcept { return false; }
  /// Whether it was given the token of one of its caller's owners, and that has been stopped.
  [[nodiscard]] virtual bool was_stopped_by_an_owner() const noexcept { return false; }

  /// Its owner has been cancelled. This may end it, and may be called again.
  virtual void cancel() noexcept {}
  /// Ends it at once, without running it. A job blocks here until it has ended.
  virtual void tear_down() noexcept {
    try_unlink();
    drop();
  }

  // For a take or a choice; see `PromiseState::Demand`.
  virtual void on_wanted() noexcept {}
  virtual void on_unwanted() noexcept {}
  /// The last handle to its promise has gone, and `PromiseState::watch_handles` was called.
  virtual void on_unheld() noexcept {}

  /// For a walk through the work, which must clear its marks before any other code runs. Returns
  /// the mark that it had.
  bool exchange_mark(bool mark) const noexcept {
    const bool before = is_marked();
    birth_ = mark ? birth_ | ~birth_of_a_job : birth_ & birth_of_a_job;
    return before;
  }
  [[nodiscard]] bool is_marked() const noexcept { return birth_ > birth_of_a_job; }

 protected:
  /// Jobs are ended before any other work.
  static constexpr std::uint64_t birth_of_a_job = ~std::uint64_t{0} >> 1;

  ~Work() { TICKLOOP_ASSERT(owner_ == nullptr); }
  void join(Owner& owner, std::uint64_t birth = ++current_context->births) noexcept;
  void leave() noexcept;

 private:
  friend class Owner;

  Owner* owner_ = nullptr;
  /// Work is destroyed youngest first, as a stack unwinds. The highest bit is the mark.
  mutable std::uint64_t birth_ = 0;
};

/// What cancelled or destroyed an owner's work, for the text of errors.
struct Ending {
  const char* by = nullptr;
  Site site{};
  /// A timeout spares the result of a job that has already finished.
  bool is_timeout = false;
};

class Owner : public LinkFor<Owner>, public LinkFor<OwnerTree> {
 public:
  enum class Bond : std::uint8_t {
    child,
    shield,      ///< Its parent's cancellation does not reach it.
    standalone,  ///< A `Scope`, a generator or a host. It may outlive its parent.
  };

  Owner() = default;
  virtual ~Owner();

  /// Throws `std::length_error` if the tree would be too deep.
  void attach_to(Owner& parent, Bond bond);
  [[nodiscard]] Owner* parent() const noexcept { return parent_; }
  [[nodiscard]] bool is_within(const Owner& other) const noexcept;
  /// The run of a simulated host that this is part of, or null.
  [[nodiscard]] HostOwner* host() const noexcept { return host_; }

  [[nodiscard]] bool cancelled() const noexcept { return cancelled_; }
  /// Its work is being destroyed. It then counts as cancelled too.
  [[nodiscard]] bool dead() const noexcept { return dead_; }
  [[nodiscard]] const Ending& ending() const noexcept { return ending_; }
  /// It cannot be stopped until `make_token` has been called.
  [[nodiscard]] const std::stop_token& token() const noexcept { return token_; }
  const std::stop_token& make_token();

  [[nodiscard]] bool has_work() const noexcept { return work_count_ != 0; }
  /// Whether it has more than passive waits, which do nothing unless somebody awaits them.
  [[nodiscard]] bool is_busy() const noexcept { return work_count_ != passive_count_; }
  /// Here or below.
  [[nodiscard]] bool has_jobs() const noexcept { return jobs_ != 0; }
  /// Whether code that belongs here or below is on the stack.
  [[nodiscard]] bool is_entered() const noexcept;

  /// Returns whether `code` may run now. If not, this queues it again when it may.
  [[nodiscard]] bool admit(Work& code) noexcept { return !hindered_ || admit_hindered(code); }
  /// For work that begins to wait after the cancellation: it is told in a later task.
  void cancel_later(Work& work) noexcept;

  /// Stops the tokens here and below, and tells the work. Either may destroy this.
  void cancel(Ending ending) noexcept;
  /// From now on none of the work is resumed.
  void doom(Ending ending) noexcept;
  /// Follows `doom`. Destroys all but the work that is on the stack or waits for such work, and
  /// returns whether nothing is left.
  bool destroy_work() noexcept;
  /// Takes back `doom`, once no work is left.
  void revive() noexcept;
  /// Destroys the work, some of it perhaps only after the running code, and calls `on_ended`.
  void end(Ending ending) noexcept;
  /// Neither owner is cancelled, unless both are dead.
  void hand_work_to(Owner& successor) noexcept;

  /// Visits the work here and below.
  void for_each_work(const std::function<void(const Work&)>& visit) const;
  /// Visits what waits for the work of this owner other than through its promises.
  virtual void for_each_waiter(const std::function<void(Work*)>& visit) { visit(call); }
  /// What a chain of awaits calls it.
  [[nodiscard]] virtual std::string describe_owner() const { return {}; }

  /// The `with_timeout`, `shield` or `with_scope` whose work this owns, or null.
  Work* call = nullptr;
  /// Where a `Scope` was made.
  Site made_at;

 protected:
  // None of the first three may destroy anything.
  /// It is no longer busy, a wait has ended while it was not, or its last job has ended.
  virtual void on_idle() noexcept {}
  virtual void on_cancelled() noexcept {}
  /// Its parent has ended.
  virtual void on_detached() noexcept {}
  virtual void on_ended() noexcept {}
  void detach() noexcept;

  std::stop_source source_{std::nostopstate};
  HostOwner* host_ = nullptr;
  bool cancelled_from_above_ = false;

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
  void mark_cancelled(Ending ending, Sources& sources) noexcept;
  void tell_next(bool in_later_task) noexcept;
  [[nodiscard]] bool has_shield() const noexcept;
  void stop_tokens(bool only_of_jobs) noexcept;
  template <class F>
  void for_youngest_first(std::uint64_t oldest, const F& visit) noexcept;

  /// False for an owner that is neither cancelled nor a host's, whose code needs no further check.
  bool hindered_ = false;
  bool cancelled_ = false;
  bool dead_ = false;
  bool wants_round_ = false;
  Bond bond_ = Bond::standalone;
  /// How many later tasks have rejected waits that began after the cancellation.
  std::uint16_t rounds_ = 0;
  /// At least the depth in the tree.
  std::uint16_t depth_ = 0;
  std::size_t work_count_ = 0;
  std::size_t passive_count_ = 0;
  /// Its own jobs, and its children that have any.
  std::size_t jobs_ = 0;
  // A cancellation moves the work through these three, in this order.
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

/// While this lives, `entered` owns the running code. Its destructor may destroy that owner's work.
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
