#include "tickloop/cores.hpp"

#include <sched.h>
#include <cmath>
#include <latch>
#include <mutex>
#include <thread>

#include "base/cpu_quota.hpp"
#include "port/port.hpp"
#include "tickloop/scope.hpp"

namespace tickloop {
namespace detail {
namespace {

std::size_t usable_cpus() noexcept {
  cpu_set_t allowed;
  const double count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<double>(std::thread::hardware_concurrency());
  return static_cast<std::size_t>(std::max(std::min(count, std::ceil(cpu_quota())), 1.0));
}

}  // namespace

/// What the threads of one `run_on_cores` share. Any thread.
class CoreGroup {
 public:
  using Values = std::vector<std::any>;

  CoreGroup(std::size_t count, const std::function<Promise<void>(CoreLoop&)>& work,
            const CoresOptions& options, Site site)
      : senders(count),
        work_(work),
        options_(options),
        pool_(options.pool ? *options.pool : WorkerPool()),
        site_(site),
        loops_made_(static_cast<std::ptrdiff_t>(count)),
        members_(count) {}

  void run() {
    std::vector<std::jthread> threads;
    try {
      while (threads.size() < senders.size())
        threads.emplace_back([this, index = threads.size()] { run_thread(index); });
    } catch (...) {
      fail(std::current_exception());
      is_incomplete_ = true;
      loops_made_.count_down(std::ssize(senders) - std::ssize(threads));
    }
    threads.clear();
    if (failure_) std::rethrow_exception(failure_);
  }

  Promise<Values> gather(std::size_t index, std::any value, Site site) {
    const RemoteDeferred<Values> result = with_remote_resolver<Values>(site);
    const std::scoped_lock lock(mutex_);
    members_[index].given.push_back(std::move(value));
    waiting_.push_back({members_[index].given.size() - 1, result.resolver});
    settle_gathers();
    return result.promise;
  }

  std::vector<Sender> senders;
  std::stop_source stopper;

 private:
  struct Member {
    /// One value for each of this loop's calls of `gather`.
    Values given;
    bool has_finished = false;
    RemoteResolver<void> all_finished;
  };
  struct Gather {
    std::size_t round;
    RemoteResolver<Values> resolver;
  };

  void fail(std::exception_ptr reason) {
    if (const std::scoped_lock lock(mutex_); !failure_) failure_ = std::move(reason);
    stopper.request_stop();
  }

  void run_thread(std::size_t index) {
    std::optional<Loop> loop;
    std::optional<Io> io;
    std::optional<Promise<void>> all_finished;
    try {
      io.emplace(loop.emplace(options_.loop), pool_, options_.io);
      senders[index] = loop->weak_sender();
      const RemoteDeferred<void> made = with_remote_resolver(site_);
      members_[index].all_finished = made.resolver;
      all_finished = made.promise;
    } catch (...) {
      fail(std::current_exception());
      is_incomplete_ = true;
    }
    loops_made_.arrive_and_wait();
    if (is_incomplete_ || !loop || !io || !all_finished) return;
    CoreLoop core(*this, *loop, *io, index);
    run_loop(core, *all_finished);
    std::unique_lock lock(mutex_);
    Values own = std::exchange(members_[index].given, {});
    lock.unlock();
    while (!own.empty()) own.pop_back();
  }

  void run_loop(CoreLoop& core, const Promise<void>& all_finished) {
    const auto is_over = [&] { return all_finished.settled() && stopper.stop_requested(); };
    const auto stop_if_over = [&] {
      if (is_over()) core.loop.stop();
    };
    all_finished.then(stop_if_over, site_);
    const std::stop_callback on_stop(stopper.get_token(),
                                     [&] { senders[core.index].post(stop_if_over, site_); });
    Scope scope(stopper.get_token(), site_);
    const auto start = [&] { return with_scope([&](Scope&) { return work_(core); }, {}, site_); };
    const auto end = [&](const Settled<void>& outcome) { finish(core.index, outcome.reason); };
    // Start in a task, so that work which calls `run` itself gets an error.
    core.loop.post([&] { settled(scope.spawn(start, site_), site_).then(end, site_); }, site_);
    while (!is_over()) {
      try {
        if (core.loop.run(site_).reason == StopReason::finished) return;
        stopper.request_stop();
      } catch (...) {
        fail(std::current_exception());
      }
    }
  }

  void finish(std::size_t index, const std::exception_ptr& reason) {
    if (reason && !(stopper.stop_requested() && is_cancellation(reason))) fail(reason);
    const std::scoped_lock lock(mutex_);
    members_[index].has_finished = true;
    settle_gathers();
    if (!std::ranges::all_of(members_, &Member::has_finished)) return;
    for (const Member& each : members_) each.all_finished.resolve();
  }

  /// The caller must hold the mutex.
  void settle_gathers() {
    std::erase_if(waiting_, [this](const Gather& call) {
      const auto has_given = [&](const Member& each) { return each.given.size() > call.round; };
      const auto never_will = [&](const Member& each) {
        return each.has_finished && !has_given(each);
      };
      if (std::ranges::all_of(members_, has_given)) {
        Values values;
        for (const Member& each : members_) values.push_back(each.given[call.round]);
        call.resolver.resolve(std::move(values));
      } else if (std::ranges::none_of(members_, never_will)) {
        return false;
      } else if (stopper.stop_requested()) {
        call.resolver.reject(os_error(ECANCELED, "gather"));
      } else {
        call.resolver.reject(
            std::logic_error("tickloop: the work of another loop ended without calling gather"));
      }
      return true;
    });
  }

  const std::function<Promise<void>(CoreLoop&)>& work_;
  const CoresOptions& options_;
  const WorkerPool pool_;
  const Site site_;
  std::latch loops_made_;
  /// True if a thread or a loop could not be created. No work starts then.
  std::atomic<bool> is_incomplete_ = false;

  std::mutex mutex_;
  std::vector<Member> members_;
  std::vector<Gather> waiting_;
  std::exception_ptr failure_;
};

void run_cores(std::size_t count, const std::function<Promise<void>(CoreLoop&)>& work,
               const CoresOptions& options, const std::stop_token& stop, Site site) {
  constexpr std::size_t most_loops = 1024;
  if (count > most_loops)
    throw std::invalid_argument("tickloop: run_on_cores starts at most 1024 loops");
  CoreGroup group(count != 0 ? count : usable_cpus(), work, options, site);
  const std::stop_callback pass_on(stop, [&group] { group.stopper.request_stop(); });
  group.run();
}

}  // namespace detail

CoreLoop::CoreLoop(detail::CoreGroup& group, Loop& own_loop, Io& own_io, std::size_t own_index)
    : loop(own_loop), io(own_io), index(own_index), senders(group.senders), group_(group) {}

void CoreLoop::stop() const {
  // Use a copy, since the group may be destroyed before the call returns.
  std::stop_source(group_.stopper).request_stop();
}

Promise<std::vector<std::any>> CoreLoop::gather_any(std::any value, Site site) const {
  static_cast<void>(detail::parts_of(loop));  // Checks the thread.
  return group_.gather(index, std::move(value), site);
}

}  // namespace tickloop
