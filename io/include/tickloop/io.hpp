// Joins a loop to a worker pool. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "tickloop/combinators.hpp"
#include "tickloop/detail/pool_job.hpp"
#include "tickloop/loop.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop {

class Io;

namespace detail {

const std::shared_ptr<IoCore>& core_of(const Io& io) noexcept;

template <class F, class... Args>
concept Offloadable = std::is_invocable_v<std::decay_t<F>&, std::decay_t<Args>...>;

}  // namespace detail

struct IoOptions {
  /// How long the destructor waits for jobs that are running, which may refer to the caller's
  /// variables. A job that takes longer is left to finish by itself.
  Duration grace = std::chrono::seconds(2);
};

struct ReadOptions {
  /// A longer file rejects with `std::errc::file_too_large`.
  std::size_t max_bytes = std::size_t{256} << 20;
};

/// While an `Io` is attached, the pool also waits for the loop's timers. Every operation keeps
/// `run()` going, and fails by rejecting with a `std::system_error` that names it and its path.
///
/// `Loop`, `Io` and `WorkerPool` may be destroyed in any order. Operations that are still out then
/// reject with `std::errc::operation_canceled`.
class Io {
 public:
  /// With a pool of its own.
  explicit Io(Loop& loop, IoOptions options = {});
  Io(Loop& loop, const WorkerPool& pool, IoOptions options = {});
  Io(const Io&) = delete;
  Io& operator=(const Io&) = delete;
  ~Io();

  /// Reads a whole file, or a pipe to its end.
  Promise<std::string> read_file(std::filesystem::path path, ReadOptions options = {},
                                 Site site = Site::current());

  /// As Node's `fs.readFile`: `callback` is itself the I/O task, where a `then` would be a
  /// microtask. It is given a `Settled<std::string>`.
  template <std::invocable<Settled<std::string>> F>
  void read_file(std::filesystem::path path, F&& callback, ReadOptions options = {},
                 Site site = Site::current()) {
    read_file_then(std::move(path),
                   detail::share<Settled<std::string>>(site, std::forward<F>(callback)), options,
                   site);
  }

  /// Calls `job` on a oneTBB worker, with up to three arguments. What it throws is the promise's
  /// reason. The job and its arguments are stored by value, and destroyed on the loop thread.
  template <detail::Offloadable F>
  auto offload(F&& job, Site site = Site::current()) {
    return start_job(site, std::forward<F>(job));
  }
  template <class F, class A>
    requires detail::Offloadable<F, A>
  auto offload(F&& job, A&& a, Site site = Site::current()) {
    return start_job(site, std::forward<F>(job), std::forward<A>(a));
  }
  template <class F, class A, class B>
    requires detail::Offloadable<F, A, B>
  auto offload(F&& job, A&& a, B&& b, Site site = Site::current()) {
    return start_job(site, std::forward<F>(job), std::forward<A>(a), std::forward<B>(b));
  }
  template <class F, class A, class B, class C>
    requires detail::Offloadable<F, A, B, C>
  auto offload(F&& job, A&& a, B&& b, C&& c, Site site = Site::current()) {
    return start_job(site, std::forward<F>(job), std::forward<A>(a), std::forward<B>(b),
                     std::forward<C>(c));
  }

 private:
  friend const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept;

  template <class F, class... Args>
  detail::PromiseFrom<detail::OffloadResult<F, Args...>, F, Args...> start_job(Site site,
                                                                               F&& callable,
                                                                               Args&&... args) {
    static_assert(
        !detail::IsPromise<detail::OffloadResult<F, Args...>>,
        "a job runs off the loop thread, so it cannot be a coroutine or return a promise");
    auto job = std::make_unique<detail::CpuJob<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(callable), std::forward<Args>(args)...);
    auto promise = job->make_promise();
    submit(std::move(job), site);
    return promise;
  }

  void read_file_then(std::filesystem::path path,
                      std::function<void(Settled<std::string>)> callback, ReadOptions options,
                      Site site);
  void submit(std::unique_ptr<detail::PoolJob> job, Site site);

  std::shared_ptr<detail::IoCore> core_;
};

}  // namespace tickloop
