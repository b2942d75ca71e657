// Joins a loop to a worker pool. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tickloop/combinators.hpp"
#include "tickloop/detail/pool/cpu_work.hpp"
#include "tickloop/file.hpp"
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

Promise<void> feed_chunks(std::shared_ptr<IoCore> io, std::filesystem::path path,
                          std::function<Promise<void>(std::shared_ptr<const std::string>)> on_chunk,
                          std::size_t chunk_bytes, std::stop_token stop, Site site);

}  // namespace detail

struct IoOptions {
  /// How long the destructor waits for jobs that are running. By default it waits for every CPU
  /// job, which may refer to the caller's variables, and 2 s for file operations, which do not.
  Duration grace = Duration::max();
};

struct ReadOptions {
  /// A longer file rejects with `std::errc::file_too_large`.
  std::size_t max_bytes = std::size_t{256} << 20;
};

struct ChunkOptions {
  std::size_t chunk_bytes = 65'536;
};

/// While an `Io` is attached, the pool also waits for the loop's timers. Every operation keeps
/// `run()` going, and fails by rejecting with a `std::system_error` that names it and its path.
///
/// Operations on one path take effect in the order of the calls. A relative path starts from the
/// working directory at the call.
///
/// A stop rejects with `std::errc::operation_canceled`. A job that has not started then never does,
/// and the result of one that has is dropped. A CPU job that is running rejects only when it has
/// ended, so it may borrow from its caller.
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
                                 const std::stop_token& stop = {}, Site site = Site::current());
  Promise<std::string> read_file(std::filesystem::path path,
                                 std::same_as<std::stop_token> auto stop,
                                 Site site = Site::current()) {
    return read_file(std::move(path), ReadOptions{}, stop, site);
  }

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

  /// Reads a file or a pipe of any size through one buffer. `on_chunk` takes a `std::string_view`;
  /// if it returns a promise, the view lasts until that has settled. The next read waits for it,
  /// and so does a stop.
  template <class F>
  detail::PromiseFrom<void, F> read_chunks(std::filesystem::path path, F&& on_chunk,
                                           ChunkOptions options = {},
                                           const std::stop_token& stop = {},
                                           Site site = Site::current()) {
    check_usable();
    auto handle = [site, shared = std::make_shared<std::decay_t<F>>(std::forward<F>(on_chunk))](
                      std::shared_ptr<const std::string> chunk) -> Promise<void> {
      // The promise may be another scope's, and outlive the read.
      auto call = [shared, chunk = std::move(chunk)] {
        return (*shared)(std::string_view(*chunk));
      };
      const auto handled = spawn(call, site);
      if (!handled.settled())
        detail::Access::state(handled).observe(
            *new detail::CallableKeeper<decltype(call)>(site, std::move(call)));
      return handled.then([] {}, site);
    };
    return detail::feed_chunks(core_, std::move(path), std::move(handle), options.chunk_bytes, stop,
                               site);
  }

  Promise<File> open(std::filesystem::path path, const std::stop_token& stop = {},
                     Site site = Site::current());

  /// Replaces the file atomically and durably: after a failure it has its old content. It follows
  /// symbolic links, and keeps permissions, access lists and extended attributes. A cancelled write
  /// leaves the old content or the new. What cannot be replaced is written in place: a device, a
  /// pipe, a kernel setting, a mount point, or an open descriptor such as /dev/stdout.
  Promise<void> write_file(std::filesystem::path path, std::string bytes,
                           const std::stop_token& stop = {}, Site site = Site::current());

  /// Follows symbolic links.
  Promise<FileInfo> stat(std::filesystem::path path, const std::stop_token& stop = {},
                         Site site = Site::current());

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

  template <class F, class... Args>
  auto start_job(Site site, F&& callable, Args&&... args) {
    if constexpr (detail::ends_with_token<Args...>) {
      auto all = std::forward_as_tuple(std::forward<Args>(args)...);
      const std::stop_token stop = std::get<sizeof...(Args) - 1>(all);
      constexpr std::size_t passed = sizeof...(Args) - (detail::Takes<F, Args...> ? 0 : 1);
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        // NOLINTNEXTLINE(bugprone-use-after-move): each takes an element of its own
        return launch(stop, site, std::forward<F>(callable), std::get<I>(std::move(all))...);
      }(std::make_index_sequence<passed>());
    } else {
      return launch({}, site, std::forward<F>(callable), std::forward<Args>(args)...);
    }
  }

  template <class F, class... Args>
  detail::PromiseFrom<detail::OffloadResult<F, Args...>, F, Args...> launch(
      const std::stop_token& stop, Site site, F&& callable, Args&&... args) {
    static_assert(
        !detail::IsPromise<detail::OffloadResult<F, Args...>>,
        "a job runs off the loop thread, so it cannot be a coroutine or return a promise");
    auto work = std::make_unique<detail::CpuCall<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(callable), std::forward<Args>(args)...);
    using Result = detail::OffloadResult<F, Args...>;
    auto promise = detail::Access::make<Promise<Result>>(new detail::StateOf<Result>);
    submit(std::move(work), detail::Access::state(promise), stop, site);
    return promise;
  }

  void check_usable() const;
  void read_file_then(std::filesystem::path path,
                      std::function<void(Settled<std::string>)> callback, ReadOptions options,
                      Site site);
  void submit(std::unique_ptr<detail::CpuWork> work, detail::PromiseState& promise,
              const std::stop_token& stop, Site site);

  std::shared_ptr<detail::IoCore> core_;
};

}  // namespace tickloop
