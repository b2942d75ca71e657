// Connects a loop to a worker pool. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include "tickloop/combinators.hpp"
#include "tickloop/detail/pool/cpu_work.hpp"
#include "tickloop/file_system.hpp"
#include "tickloop/loop.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop {

class Io;

namespace detail {

class IoCore;

const std::shared_ptr<IoCore>& core_of(const Io& io) noexcept;

template <class T, class... Args>
inline constexpr bool ends_with = false;
template <class T, class First, class... Rest>
inline constexpr bool ends_with<T, First, Rest...> =
    sizeof...(Rest) == 0 ? std::is_same_v<std::decay_t<First>, T> : ends_with<T, Rest...>;

template <class F, class... Args>
concept Takes = std::is_invocable_v<std::decay_t<F>&, std::decay_t<Args>...>;

template <class F, class... Args>
concept Offloadable =
    ends_with<std::stop_token, Args...> || ends_with<Priority, Args...> || Takes<F, Args...>;

struct JobSettings {
  PoolLane lane;
  Site site;
  Priority priority = Priority::user_visible;
  std::stop_token stop{};
};

}  // namespace detail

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

  /// Like `offload`, for a call that blocks instead of computing. It runs on the file lane. The
  /// overloads add a priority and a stop token.
  template <detail::Offloadable F>
  auto blocking(F&& call, Site site = Site::current()) {
    return start_job({PoolLane::files, site}, std::forward<F>(call));
  }
  template <class F>
  auto blocking(F&& call, std::stop_token stop, Site site = Site::current()) {
    return start_job({PoolLane::files, site}, std::forward<F>(call), std::move(stop));
  }
  template <detail::Offloadable F>
  auto blocking(F&& call, Priority priority, Site site = Site::current()) {
    return start_job({PoolLane::files, site, priority}, std::forward<F>(call));
  }
  template <class F>
  auto blocking(F&& call, Priority priority, std::stop_token stop, Site site = Site::current()) {
    return start_job({PoolLane::files, site, priority}, std::forward<F>(call), std::move(stop));
  }

  /// Calls `job` in a oneTBB arena, with up to three arguments, and returns a `Promise` of its
  /// result. An exception from the job rejects the promise. The job and its arguments are stored by
  /// value, and destroyed on the loop thread.
  ///
  /// A `Priority` may follow the arguments, and then a `std::stop_token`, which cancels the job.
  /// Each is also passed to the job if the job has a parameter for it.
  template <detail::Offloadable F>
  auto offload(F&& job, Site site = Site::current()) {
    return start_job({PoolLane::cpu, site}, std::forward<F>(job));
  }
  template <class F, class A>
    requires detail::Offloadable<F, A>
  auto offload(F&& job, A&& a, Site site = Site::current()) {
    return start_job({PoolLane::cpu, site}, std::forward<F>(job), std::forward<A>(a));
  }
  template <class F, class A, class B>
    requires detail::Offloadable<F, A, B>
  auto offload(F&& job, A&& a, B&& b, Site site = Site::current()) {
    return start_job({PoolLane::cpu, site}, std::forward<F>(job), std::forward<A>(a),
                     std::forward<B>(b));
  }
  template <class F, class A, class B, class C>
    requires detail::Offloadable<F, A, B, C>
  auto offload(F&& job, A&& a, B&& b, C&& c, Site site = Site::current()) {
    return start_job({PoolLane::cpu, site}, std::forward<F>(job), std::forward<A>(a),
                     std::forward<B>(b), std::forward<C>(c));
  }
  template <class F, class A, class B, class C, class D>
    requires detail::ends_with<std::stop_token, D> || detail::ends_with<Priority, D>
  auto offload(F&& job, A&& a, B&& b, C&& c, D&& last, Site site = Site::current()) {
    return start_job({PoolLane::cpu, site}, std::forward<F>(job), std::forward<A>(a),
                     std::forward<B>(b), std::forward<C>(c), std::forward<D>(last));
  }
  template <class F, class A, class B, class C>
  auto offload(F&& job, A&& a, B&& b, C&& c, Priority priority, std::stop_token stop,
               Site site = Site::current()) {
    return start_job({PoolLane::cpu, site, priority}, std::forward<F>(job), std::forward<A>(a),
                     std::forward<B>(b), std::forward<C>(c), std::move(stop));
  }

 private:
  friend const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept;

  /// Takes the token and then the priority off the end of `args`, unless the job takes them.
  template <bool HadToken = false, bool HadPriority = false, class F, class... Args>
  auto start_job(detail::JobSettings settings, F&& callable, Args&&... args) {
    constexpr bool has_token =
        !HadToken && !HadPriority && detail::ends_with<std::stop_token, Args...>;
    constexpr bool has_priority = !HadPriority && detail::ends_with<Priority, Args...>;
    using Tuple = std::tuple<Args&&...>;
    if constexpr (has_token) settings.stop = std::get<sizeof...(Args) - 1>(std::tie(args...));
    if constexpr (has_priority)
      settings.priority = std::get<sizeof...(Args) - 1>(std::tie(args...));
    if constexpr (HadToken && detail::Takes<F, Args..., std::stop_token>) {
      return launch(settings, std::forward<F>(callable), std::forward<Args>(args)...,
                    settings.stop);
    } else if constexpr (detail::Takes<F, Args...> || !(has_token || has_priority)) {
      return launch(settings, std::forward<F>(callable), std::forward<Args>(args)...);
    } else {
      return [&]<std::size_t... I>([[maybe_unused]] Tuple all, std::index_sequence<I...>) {
        constexpr bool took_token = HadToken || has_token;
        // NOLINTBEGIN(bugprone-use-after-move): each takes an element of its own
        return start_job<took_token, has_priority>(std::move(settings), std::forward<F>(callable),
                                                   std::get<I>(std::move(all))...);
        // NOLINTEND(bugprone-use-after-move)
      }(Tuple(std::forward<Args>(args)...), std::make_index_sequence<sizeof...(Args) - 1>());
    }
  }

  template <class F, class... Args>
  detail::PromiseFrom<detail::OffloadResult<F, Args...>, F, Args...> launch(
      const detail::JobSettings& settings, F&& callable, Args&&... args) {
    static_assert(
        !detail::IsPromise<detail::OffloadResult<F, Args...>>,
        "a job runs off the loop thread, so it cannot be a coroutine or return a promise");
    auto work = std::make_unique<detail::CpuCall<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(callable), std::forward<Args>(args)...);
    using Result = detail::OffloadResult<F, Args...>;
    auto promise = detail::new_promise<Result>();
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
