// A loop on each core, with one worker pool.
#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "tickloop/io.hpp"

namespace tickloop {

struct CoresOptions {
  /// For every loop.
  LoopOptions loop{};
  IoOptions io{};
  /// By default a new pool is created.
  std::optional<WorkerPool> pool{};
};

/// One of the loops of `run_on_cores`. It lives as long as that loop runs. Only `stop` may be
/// called on another thread.
class CoreLoop {
 public:
  CoreLoop(const CoreLoop&) = delete;
  CoreLoop& operator=(const CoreLoop&) = delete;

  Loop& loop;
  Io& io;
  const std::size_t index;
  /// One for each loop, by index. They keep no loop alive.
  const std::vector<Sender>& senders;

  /// Cancels the work of every loop.
  void stop() const;

  /// Waits until every loop has made this call, and returns their values by index. Each loop keeps
  /// its own value until it ends, so a `shared_ptr` keeps its object alive for the calls of other
  /// loops. Rejects with `std::logic_error` if the work of a loop ends without the call.
  template <class T>
  [[nodiscard]] Promise<std::vector<T>> gather(T value, Site site = Site::current()) const {
    const auto unpack = [](std::vector<std::any> given) {
      std::vector<T> values;
      values.reserve(given.size());
      for (std::any& each : given) values.push_back(std::any_cast<T>(std::move(each)));
      return values;
    };
    return gather_any(std::move(value), site).then(unpack, site);
  }

 private:
  friend class detail::CoreGroup;

  CoreLoop(detail::CoreGroup& group, Loop& own_loop, Io& own_io, std::size_t own_index);
  [[nodiscard]] Promise<std::vector<std::any>> gather_any(std::any value, Site site) const;

  detail::CoreGroup& group_;
};

namespace detail {
void run_cores(std::size_t count, const std::function<Promise<void>(CoreLoop&)>& work,
               const CoresOptions& options, const std::stop_token& stop, Site site);
}

/// Starts `count` threads, each with a `Loop` and an `Io`, and blocks until they have ended. With 0
/// it starts one for each CPU that the process may use. Every loop calls the same `work` with its
/// `CoreLoop&`, concurrently and each inside a `with_scope`. `work` may be a coroutine.
///
/// Each loop runs until `work` has ended on every loop, and then until nothing is left to do. A
/// failure on any loop, `stop`, `CoreLoop::stop` or `Loop::stop` cancels `work` on every loop, and
/// the loops are destroyed as soon as it has ended. The first failure is then thrown. A stop is not
/// a failure.
template <class F>
void run_on_cores(std::size_t count, const F& work, const CoresOptions& options = {},
                  const std::stop_token& stop = {}, Site site = Site::current()) {
  const auto start = [&](CoreLoop& core) -> Promise<void> {
    return spawn([&] { return work(core); }, site).then([] {}, site);
  };
  detail::run_cores(count, start, options, stop, site);
}

}  // namespace tickloop
