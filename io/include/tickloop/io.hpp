// Joins a loop to a worker pool. Loop thread only.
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

template <class... Args>
inline constexpr bool ends_with_token = false;
template <class First, class... Rest>
inline constexpr bool ends_with_token<First, Rest...> =
    sizeof...(Rest) == 0 ? std::is_same_v<std::decay_t<First>, std::stop_token>
                         : ends_with_token<Rest...>;

template <class F, class... Args>
concept Takes = std::is_invocable_v<std::decay_t<F>&, std::decay_t<Args>...>;

template <class F, class... Args>
concept Offloadable = ends_with_token<Args...> || Takes<F, Args...>;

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
/// A stop rejects with `std::errc::operation_canceled`. A job that has not started then never does,
/// and the result of one that has is dropped. A CPU job that is running rejects only when it has
/// ended, so it may borrow from its caller.
///
/// `Loop`, `Io` and `WorkerPool` may be destroyed in any order. Writes that are still out are then
/// finished, and other operations reject with `std::errc::operation_canceled`.
class Io final : public FileSystem {
 public:
  /// With a pool of its own.
  explicit Io(Loop& loop, IoOptions options = {});
  Io(Loop& loop, const WorkerPool& pool, IoOptions options = {});
  Io(const Io&) = delete;
  Io& operator=(const Io&) = delete;
  ~Io();

  [[nodiscard]] FileSystem& files() noexcept { return *this; }

  using FileSystem::read_file;

  /// As Node's `fs.readFile`: `callback` is itself the I/O task, where a `then` would be a
  /// microtask. It is given a `Settled<std::string>`.
  template <std::invocable<Settled<std::string>> F>
  void read_file(std::filesystem::path path, F&& callback, ReadOptions options = {},
                 Site site = Site::current()) {
    read_file_then(
        std::move(path),
        detail::to_shared_function<Settled<std::string>>(site, std::forward<F>(callback)), options,
        site);
  }

  /// As `offload`, for a call that sleeps instead of computing. It runs on the file lane.
  template <detail::Offloadable F>
  auto blocking(F&& call, Site site = Site::current()) {
    return start_job<PoolLane::files>(site, std::forward<F>(call));
  }
  template <class F>
  auto blocking(F&& call, std::stop_token stop, Site site = Site::current()) {
    return start_job<PoolLane::files>(site, std::forward<F>(call), std::move(stop));
  }

  /// Calls `job` in a oneTBB arena, with up to three arguments. What it throws is the promise's
  /// reason. The job and its arguments are stored by value, and destroyed on the loop thread. A
  /// `std::stop_token` may follow them; it cancels the job, which is also given it if it takes it.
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

  template <class F, class A, class B, class C>
  auto offload(F&& job, A&& a, B&& b, C&& c, std::stop_token stop, Site site = Site::current()) {
    return start_job(site, std::forward<F>(job), std::forward<A>(a), std::forward<B>(b),
                     std::forward<C>(c), std::move(stop));
  }

 private:
  friend const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept;

  template <PoolLane Lane = PoolLane::cpu, class F, class... Args>
  auto start_job(Site site, F&& callable, Args&&... args) {
    if constexpr (detail::ends_with_token<Args...>) {
      auto all = std::forward_as_tuple(std::forward<Args>(args)...);
      const std::stop_token stop = std::get<sizeof...(Args) - 1>(all);
      constexpr std::size_t passed = sizeof...(Args) - (detail::Takes<F, Args...> ? 0 : 1);
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        // NOLINTNEXTLINE(bugprone-use-after-move): each takes an element of its own
        return launch(Lane, stop, site, std::forward<F>(callable), std::get<I>(std::move(all))...);
      }(std::make_index_sequence<passed>());
    } else {
      return launch(Lane, {}, site, std::forward<F>(callable), std::forward<Args>(args)...);
    }
  }

  template <class F, class... Args>
  detail::PromiseFrom<detail::OffloadResult<F, Args...>, F, Args...> launch(
      PoolLane lane, const std::stop_token& stop, Site site, F&& callable, Args&&... args) {
    static_assert(
        !detail::IsPromise<detail::OffloadResult<F, Args...>>,
        "a job runs off the loop thread, so it cannot be a coroutine or return a promise");
    auto work = std::make_unique<detail::CpuCall<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(callable), std::forward<Args>(args)...);
    using Result = detail::OffloadResult<F, Args...>;
    auto promise = detail::new_promise<Result>();
    submit(lane, std::move(work), detail::Access::state(promise), stop, site);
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
  void check_usable() const override;
  void read_file_then(std::filesystem::path path,
                      std::function<void(Settled<std::string>)> callback, ReadOptions options,
                      Site site);
  void submit(PoolLane lane, std::unique_ptr<detail::CpuWork> work, detail::PromiseState& promise,
              const std::stop_token& stop, Site site);

  std::shared_ptr<detail::IoCore> core_;
};

}  // namespace tickloop
