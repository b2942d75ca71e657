// What the benchmarks share: the three subjects behind one small interface, and the count of work.
#pragma once

#include <benchmark/benchmark.h>

#include <asio.hpp>
#include <cstdint>
#include <string>
#include <tickloop/tickloop.hpp>
#include <utility>

#include "lab/cpu_time.hpp"
#include "peers/uv_loop.hpp"

namespace bench {

namespace tl = tickloop;
using namespace std::chrono_literals;
using benchmark::State;
using tickloop::lab::process_cpu_ns;
using tickloop::lab::thread_cpu_ns;

/// Registers a benchmark as `WORKLOAD/SUBJECT`. Its rate is by real time.
inline bool add(const std::string& name, const std::function<void(State&)>& body) {
  benchmark::RegisterBenchmark(name.c_str(), body)->UseRealTime();
  return true;
}

/// Times `batch`, which does `size` operations and gives how many it saw done.
template <class F>
void measure(State& state, std::int64_t size, const F& batch) {
  // Two batches bring every subject's memory to its steady state.
  bool complete = batch() == size;
  complete = batch() == size && complete;
  while (state.KeepRunningBatch(size)) complete = batch() == size && complete;
  state.SetItemsProcessed(state.iterations());
  if (!complete) state.SkipWithError("the work was not all done");
}

/// For a `batch` that does at least `size` operations, and also waits. The figure is the CPU of the
/// whole process for each.
template <class F>
void measure_cpu(State& state, std::int64_t size, const F& batch) {
  bool complete = batch() >= size;
  std::int64_t done = 0;
  const std::int64_t before = process_cpu_ns();
  while (state.KeepRunningBatch(size)) {
    const std::int64_t count = batch();
    complete = complete && count >= size;
    done += count;
  }
  state.counters["cpu_ns"] =
      static_cast<double>(process_cpu_ns() - before) / static_cast<double>(done);
  if (!complete) state.SkipWithError("the work was not all done");
}

/// tickloop with default options and an `Io` attached.
struct Tickloop {
  explicit Tickloop(tl::LoopOptions options = {}) : loop(options) {}

  tl::Loop loop;
  tl::Io io{loop};

  template <class F>
  void post(F&& task) {
    loop.post(std::forward<F>(task));
  }
  void run() { loop.run(); }
};

struct Asio {
  asio::io_context context{1};

  template <class F>
  void post(F&& task) {
    asio::post(context, std::forward<F>(task));
  }
  void run() {
    context.restart();
    context.run();
  }
};

// These, and `peers::UvQueue`, have a `post` for any thread, a `run` that lasts until `stop`, and a
// `stop` for their own thread.

struct RemoteTickloop : Tickloop {
  template <class F>
  void post(F&& task) {
    sender.post(std::forward<F>(task));
  }
  void stop() { loop.stop(); }

  tl::Sender sender = loop.sender();
};

struct RemoteAsio : Asio {
  void stop() { context.stop(); }

  asio::executor_work_guard<asio::io_context::executor_type> guard{context.get_executor()};
};

}  // namespace bench
