// Connects a loop to a worker pool. Loop thread only.
#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <tuple>
#include <utility>

#include "tickloop/combinators.hpp"
#include "tickloop/detail/pool/job_call.hpp"
#include "tickloop/file_system.hpp"
#include "tickloop/loop.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop {

struct IoOptions {
  /// How long `~Io`, `~Loop` and `std::exit` wait. By default they wait for standard output and
  /// standard error without a limit; for files while one makes progress every 30 s; and for other
  /// streams while they make progress every 2 s, up to 30 s. `~Io` also waits for every CPU job
  /// that is running, which may refer to the caller's variables, and 2 s for other file operations.
  Duration grace = Duration::max();
};

/// While an `Io` is attached, the pool also waits for the loop's timers. It is also the real
/// `FileSystem`, whose operations run on the pool's file lane.
///
/// A cancelled operation rejects with `std::errc::operation_canceled`. A job that has not started
/// then never starts, and the result of a job that has started is dropped. A CPU job that is
/// running rejects only when it has ended, so it may refer to its caller's variables.
///
/// `Loop`, `Io` and `WorkerPool` may be destroyed in any order. Pending writes are then finished,
/// and other operations reject with `std::errc::operation_canceled`.
class Io final : public FileSystem {
 public:
  /// Creates a pool of its own.
  explicit Io(Loop& loop, IoOptions options = {});
  /// Uses `pool`, which other loops may share.
  Io(Loop& loop, const WorkerPool& pool, IoOptions options = {});
  Io(const Io&) = delete;
  Io& operator=(const Io&) = delete;
  ~Io();

  /// Returns the real file system, which is this object.
  [[nodiscard]] FileSystem& files() noexcept { return *this; }

  using FileSystem::read_file;

  /// Like Node's `fs.readFile`: `callback` is itself the I/O task, where a `then` would be a
  /// microtask. The callback takes a `Settled<std::string>`.
  template <std::invocable<Settled<std::string>> F>
  void read_file(std::filesystem::path path, F&& callback, ReadOptions options = {},
                 Site site = Site::current()) {
    read_file_then(std::move(path),
                   detail::carry_locals(detail::to_shared_function<Settled<std::string>>(
                       site, std::forward<F>(callback))),
                   options, site);
  }

  /// Calls `job` in a oneTBB arena, with up to three arguments, and returns a promise of its
  /// result. An exception from the job rejects the promise. The job and its arguments are stored by
  /// value, and destroyed on the loop thread.
  ///
  /// A `Priority` may follow the arguments, and then a `std::stop_token`, which cancels the job.
  /// Each is also passed to the job if the job has a parameter for it.
  template <class F, class T = detail::JobResult<F>>
  PromiseFrom<T, F> offload(F&& job, Site site = Site::current()) {
    return start_job<T>(PoolLane::cpu, site, std::forward<F>(job));
  }
  template <class F, class A, class T = detail::JobResult<F, A>>
  PromiseFrom<T, F, A> offload(F&& job, A&& a, Site site = Site::current()) {
    return start_job<T>(PoolLane::cpu, site, std::forward<F>(job), std::forward<A>(a));
  }
  template <class F, class A, class B, class T = detail::JobResult<F, A, B>>
  PromiseFrom<T, F, A, B> offload(F&& job, A&& a, B&& b, Site site = Site::current()) {
    return start_job<T>(PoolLane::cpu, site, std::forward<F>(job), std::forward<A>(a),
                        std::forward<B>(b));
  }
  template <class F, class A, class B, class C, class T = detail::JobResult<F, A, B, C>>
  PromiseFrom<T, F, A, B, C> offload(F&& job, A&& a, B&& b, C&& c, Site site = Site::current()) {
    return start_job<T>(PoolLane::cpu, site, std::forward<F>(job), std::forward<A>(a),
                        std::forward<B>(b), std::forward<C>(c));
  }
  template <class F, class A, class B, class C, class D, class T = detail::JobResult<F, A, B, C, D>>
  PromiseFrom<T, F, A, B, C, D> offload(F&& job, A&& a, B&& b, C&& c, D&& d,
                                        Site site = Site::current()) {
    return start_job<T>(PoolLane::cpu, site, std::forward<F>(job), std::forward<A>(a),
                        std::forward<B>(b), std::forward<C>(c), std::forward<D>(d));
  }
  template <class F, class A, class B, class C, class D, class E,
            class T = detail::JobResult<F, A, B, C, D, E>>
  PromiseFrom<T, F, A, B, C, D, E> offload(F&& job, A&& a, B&& b, C&& c, D&& d, E&& e,
                                           Site site = Site::current()) {
    return start_job<T>(PoolLane::cpu, site, std::forward<F>(job), std::forward<A>(a),
                        std::forward<B>(b), std::forward<C>(c), std::forward<D>(d),
                        std::forward<E>(e));
  }

  /// Like `offload`, for a call that blocks instead of computing. It runs on the file lane. The
  /// overloads add a priority and a stop token.
  template <class F, class T = detail::JobResult<F>>
  PromiseFrom<T, F> blocking(F&& call, Site site = Site::current()) {
    return start_job<T>(PoolLane::files, site, std::forward<F>(call));
  }
  template <class F, std::same_as<std::stop_token> Token, class T = detail::JobResult<F, Token>>
  PromiseFrom<T, F> blocking(F&& call, Token stop, Site site = Site::current()) {
    return start_job<T>(PoolLane::files, site, std::forward<F>(call), std::move(stop));
  }
  template <class F, std::same_as<Priority> P, class T = detail::JobResult<F, P>>
  PromiseFrom<T, F> blocking(F&& call, P priority, Site site = Site::current()) {
    return start_job<T>(PoolLane::files, site, std::forward<F>(call), priority);
  }
  template <class F, class T = detail::JobResult<F, Priority, std::stop_token>>
  PromiseFrom<T, F> blocking(F&& call, Priority priority, std::stop_token stop,
                             Site site = Site::current()) {
    return start_job<T>(PoolLane::files, site, std::forward<F>(call), priority, std::move(stop));
  }

 private:
  friend struct detail::Access;

  [[nodiscard]] const std::shared_ptr<detail::IoCore>& core() const noexcept { return core_; }

  template <class T, class F, class... Args>
  Promise<T> start_job(PoolLane lane, Site site, F&& callable, Args&&... args) {
    static_assert(
        !detail::IsPromise<T>,
        "a job runs off the loop thread, so it cannot be a coroutine or return a promise");
    using Call = detail::JobCall<F, Args...>;
    const detail::JobSettings settings = Call::settings(lane, site, args...);
    auto work = Call::make_work(Call::passed(), std::forward<F>(callable),
                                std::forward_as_tuple(std::forward<Args>(args)...));
    auto promise = detail::new_promise<T>();
    submit(std::move(work), detail::Access::state(promise), settings);
    return promise;
  }

  Promise<std::string> start_read(Path path, ReadOptions options, const std::stop_token& stop,
                                  Site site) override;
  Promise<void> start_chunks(Path path, detail::ChunkHandler on_chunk, std::size_t chunk_bytes,
                             const std::stop_token& stop, Site site) override;
  Promise<File> start_open(Path path, OpenOptions options, const std::stop_token& stop,
                           Site site) override;
  Promise<void> start_write(Path path, std::string bytes, WriteOptions options,
                            const std::stop_token& stop, Site site) override;
  Promise<FileInfo> start_stat(Path path, const std::stop_token& stop, Site site) override;
  Promise<void> start_change(Change change, Path path, Path to, const std::stop_token& stop,
                             Site site) override;
  AsyncGenerator<DirectoryEntry> start_list(Path path, Site site) override;
  PathWatch start_watch(Path path, Site site) override;
  void check_usable() const override;
  void read_file_then(std::filesystem::path path,
                      std::function<void(Settled<std::string>)> callback, ReadOptions options,
                      Site site);
  void submit(std::unique_ptr<detail::CpuWork> work, detail::PromiseState& promise,
              const detail::JobSettings& settings);

  std::shared_ptr<detail::IoCore> core_;
};

}  // namespace tickloop
