#include "tickloop/sleep.hpp"

#include "sources/microtask_task.hpp"
#include "sources/work_sources.hpp"
#include "sync/pending_wait.hpp"

namespace tickloop {
namespace detail {
namespace {

/// A wait for a timer or for a task.
class Sleep : public PendingWait, public OnLoopHeap {
 public:
  Sleep(const char* name, PromiseState& result, Role role, const std::stop_token& stop,
        Site origin) noexcept
      : PendingWait(origin), name_(name) {
    begin_wait(&result, role, stop);
  }
  ~Sleep() override {
    if (timer != TimerId()) current_sources->timers.clear(timer);
  }

  void run() override {
    if (is_cancelled()) return cancel();
    static_cast<StateOf<void>*>(promise())->fulfil();
    delete this;
  }

  TimerId timer;

 private:
  std::string describe() const override { return name_; }
  std::exception_ptr cancellation() const noexcept override {
    return failure_at(ECANCELED, name_, site, owner());
  }

  const char* name_;
};

/// `start` is called with the new `Sleep`, and must schedule it to run later.
template <class F>
Promise<void> start_sleep(const char* name, const std::stop_token& stop, Site site,
                          const F& start) {
  Promise<void> promise = new_promise<void>();
  PromiseState& result = Access::state(promise);
  if (is_cancelled(stop)) {
    refuse_wait(result, failure_at(ECANCELED, name, site, &current_owner()));
    return promise;
  }
  auto sleep = std::make_unique<Sleep>(name, result, PendingWait::Role::passive, stop, site);
  start(*sleep);
  static_cast<void>(sleep.release());  // NOLINT(bugprone-unused-return-value): it owns itself
  return promise;
}

const Priority* inherited_priority() noexcept {
  return static_cast<const Priority*>(Locals::find(Locals::priority_key));
}

/// The default priority needs no `Local` value, unless it overrides an inherited priority.
Locals locals_with(Priority priority) {
  if (priority == Priority::user_visible && inherited_priority() == nullptr) return Locals();
  return Locals::with(Locals::priority_key, std::make_shared<const Priority>(priority));
}

class PostedTask final : public Sleep {
 public:
  PostedTask(Microtask& body, Source source, const Locals& locals, PromiseState& result,
             const std::stop_token& stop) noexcept
      : Sleep("post_task", result, Role::active, stop, body.site),
        body_(&body),
        source_(source),
        locals_(locals) {}
  ~PostedTask() override {
    if (body_ != nullptr) body_->drop();
  }

  void queue() noexcept { run_in_task(*this, source_); }

 private:
  void run() override {
    if (is_cancelled()) return cancel();
    if (!owner()->admit(*this)) return;
    const EnteredOwner entered(*owner(), this);
    const EnteredLocals values(locals_);
    const std::unique_ptr<PostedTask> self(this);
    std::exchange(body_, nullptr)->run();
  }
  void cancel() noexcept override {
    if (body_ != nullptr) Sleep::cancel();
  }

  /// Null once the task has begun.
  Microtask* body_;
  Source source_;
  Locals locals_;
};

}  // namespace

void settle_after_checkpoint(Microtask& microtask, PromiseState& result) {
  current_core->dispatcher.checkpoint.continue_with(
      owned_step(microtask, current_owner(), &result));
}

void post_owned(Microtask& microtask, TaskOptions options, PromiseState& result,
                const std::stop_token& stop) {
  const auto drop = [](Microtask* body) { body->drop(); };
  std::unique_ptr<Microtask, decltype(drop)> body(&microtask, drop);
  const Site site = microtask.site;
  if (is_cancelled(stop))
    return refuse_wait(result, failure_at(ECANCELED, "post_task", site, &current_owner()));
  const Locals locals = locals_with(options.priority);
  // NOLINTNEXTLINE(bugprone-unused-return-value): it is given up only once there is memory
  std::unique_ptr<PostedTask> task(
      new PostedTask(*body.release(), source_of(options.priority), locals, result, stop));
  const Duration delay = Delay(options.delay).length();
  if (delay == Duration::zero()) return task.release()->queue();
  task->timer = current_sources->timers.start_at(TaskInit([raw = task.get()] { raw->queue(); }),
                                                 later(current_core->clock.now(), delay), site,
                                                 Kind::delayed_post);
  static_cast<void>(task.release());  // NOLINT(bugprone-unused-return-value): it owns itself
}

}  // namespace detail

using detail::Sleep;
using detail::start_sleep;

Promise<void> sleep_for(Delay delay, const std::stop_token& stop, Site site) {
  return sleep_until(detail::later(detail::this_core().clock.now(), delay.length()), stop, site);
}

Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop, Site site) {
  return start_sleep("sleep", stop, site, [&](Sleep& sleep) {
    sleep.timer = detail::current_sources->timers.start_at(
        detail::TaskInit([&sleep] { sleep.run(); }), deadline, site);
  });
}

Promise<void> set_timeout(Milliseconds delay, const std::stop_token& stop, Site site) {
  return start_sleep("sleep", stop, site, [&](Sleep& sleep) {
    sleep.timer = detail::current_sources->timers.start_timeout(
        detail::TaskInit([&sleep] { sleep.run(); }), delay, false, site);
  });
}

Promise<void> yield(const std::stop_token& stop, Site site) {
  return start_sleep("yield", stop, site,
                     [](Sleep& sleep) { run_in_task(sleep, Source::immediate); });
}

Promise<void> scheduler_yield(const std::stop_token& stop, Site site) {
  const Priority* inherited = detail::inherited_priority();
  return scheduler_yield(inherited != nullptr
                             ? *inherited
                             : detail::priority_of(detail::this_core().dispatcher.source),
                         stop, site);
}

Promise<void> scheduler_yield(Priority priority, const std::stop_token& stop, Site site) {
  return start_sleep("yield", stop, site,
                     [&](Sleep& sleep) { run_in_task(sleep, detail::yield_source_of(priority)); });
}

}  // namespace tickloop
