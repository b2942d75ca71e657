// Each fault gives a clear error, loses no accepted work, and leaves the loop usable.
#include <fcntl.h>
#include <pthread.h>

#include "support/fixtures.hpp"

namespace {

class Faults : public testing::Test {
 protected:
  /// Calls `schedule` with a task until memory runs out, for each point at which it can.
  void expect_nothing_lost(const std::function<void(const std::function<void()>&)>& schedule) {
    int accepted = 0;
    int ran = 0;
    const std::function<void()> task = [&ran] { ++ran; };
    for (std::size_t allowed = 0; allowed < 8; ++allowed) {
      const auto exhaust = [&] {
        const counters::FailingAllocations failing(allowed);
        for (;; ++accepted) schedule(task);
      };
      EXPECT_THROW(exhaust(), std::bad_alloc);
    }
    schedule(task);
    loop.run();
    EXPECT_EQ(ran, accepted + 1);
  }

  TemporaryFolder folder;
  Trace trace;
  tl::Loop loop{{.profile = tl::Profile::node}};
  tl::Io io{loop};
};

TEST_F(Faults, NoMemoryForAPost) {
  expect_nothing_lost([&](const auto& task) { loop.post(task); });
  expect_nothing_lost([sender = loop.weak_sender()](const auto& task) { sender.post(task); });
}

TEST_F(Faults, NoMemoryForAThenAMicrotaskOrACoroutine) {
  const auto settled = tl::Promise<void>::resolve();
  const auto waits = [&](const std::function<void()>& task) -> tl::Promise<void> {
    co_await settled;
    task();
  };
  expect_nothing_lost([&](const auto& task) { settled.then(task); });
  expect_nothing_lost([&](const auto& task) { loop.queue_microtask(task); });
  expect_nothing_lost(waits);
}

TEST_F(Faults, NoMemoryForATimerOrAnImmediate) {
  expect_nothing_lost([&](const auto& task) { loop.after(1ms, task); });
  expect_nothing_lost(
      [&](const auto& task) { loop.set_timeout(task, loop.random().below(20) * 1ms); });
  expect_nothing_lost([&](const auto& task) { loop.set_immediate(task); });
}

TEST_F(Faults, NoMemoryWhileTheLoopRuns) {
  int ran = 0;
  for (int count = 0; count < 20'000; ++count) loop.after(count * 100ns, [&] { ++ran; });
  std::this_thread::sleep_for(5ms);
  int failures = 0;
  for (bool more = true; more;) {
    try {
      const counters::FailingAllocations failing(failures == 0 ? 0 : 3);
      more = loop.run().work_remains;
    } catch (const std::bad_alloc&) {
      ++failures;
    }
  }
  EXPECT_GT(failures, 0);
  EXPECT_EQ(ran, 20'000);
}

/// Calls `attempt` with memory for one more allocation each time, until that is enough. Calls
/// `check` after each failure.
void for_each_shortage(const std::function<void()>& attempt, const std::function<void()>& check) {
  for (std::size_t allowed = 0;; ++allowed) {
    try {
      const counters::FailingAllocations failing(allowed);
      return attempt();
    } catch (const std::bad_alloc&) {
      check();
    }
  }
}

TEST_F(Faults, NoMemoryForAListener) {
  tl::EventTarget target;
  int calls = 0;
  for_each_shortage([&] { target.add_event_listener("click", [&] { ++calls; }); }, [] {});
  target.dispatch_event(tl::Event("click"));
  EXPECT_EQ(calls, 1);
}

TEST_F(Faults, NoMemoryToWatchADescriptor) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  loop.run_until(tl::writable(ends[1]));
  // All that a higher number needs is room in the table of descriptors.
  const int high = fcntl(ends[1], F_DUPFD_CLOEXEC, 500);
  tl::Promise<void> ready;
  int failures = 0;
  for_each_shortage([&] { ready = tl::writable(high); }, [&] { ++failures; });
  EXPECT_GT(failures, 0);
  EXPECT_NO_THROW(loop.run_until(ready));
  for (const int end : {ends[0], ends[1], high}) close(end);
}

/// `server` has sent more than the kernel takes.
class UnsentBytes : public Faults {
 protected:
  static constexpr std::size_t size = 16 << 20;

  UnsentBytes() { connect(); }

  void connect() {
    std::tie(client, server) = loop.run_until(
        tl::all(tcp.connect("127.0.0.1", listener.address().port), listener.accept()));
    server.send(std::string(size, 'x'));
  }
  tl::Promise<std::size_t> read_to_end() {
    for (std::size_t total = 0;;) {
      const std::string piece = co_await client.read();
      if (piece.empty()) co_return total;
      total += piece.size();
    }
  }

  tl::TcpNetwork tcp{io};
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  tl::Stream client;
  tl::Stream server;
};

TEST_F(UnsentBytes, ResetTheConnectionIfItCannotBeAdopted) {
  tl::ReleasedStream released = server.release();
  int failures = 0;
  const auto expect_reset = [&] {
    ++failures;
    EXPECT_EQ(failure_of(loop, read_to_end()).code(), std::errc::connection_reset);
    connect();
    released = server.release();
  };
  for_each_shortage([&] { server = tcp.adopt(std::exchange(released, {})); }, expect_reset);
  EXPECT_GT(failures, 0);
  server = {};
  EXPECT_EQ(loop.run_until(read_to_end()), size);
}

TEST_F(UnsentBytes, ResetTheConnectionIfItBreaksOnOurSide) {
  {
    const counters::FailingAllocations no_memory_for_a_timer(0);
    server = {};
  }
  EXPECT_EQ(failure_of(loop, read_to_end()).code(), std::errc::connection_reset);
}

TEST(SimulatedFaults, NoMemoryToCompleteAJob) {
  tl::Loop loop({.clock = tl::Clock::simulated});
  tl::Io io(loop);
  const tl::Promise<int> job = io.blocking([] { return 1; });
  int failures = 0;
  for_each_shortage([&] { loop.run(); }, [&] { ++failures; });
  EXPECT_GT(failures, 0);
  EXPECT_EQ(loop.run_until(job), 1);
}

TEST(SimulatedFaults, NoMemoryForAJob) {
  constexpr std::size_t count = 10;
  tl::Loop loop({.clock = tl::Clock::simulated});
  tl::Io io(loop, tl::WorkerPool({.file_threads = 1}));
  loop.run_until(io.blocking([] {}));  // Starts the lane's only thread.
  std::vector<tl::Promise<int>> jobs;
  jobs.reserve(count);
  while (jobs.size() < count)
    for_each_shortage([&] { jobs.push_back(io.blocking([] { return 1; })); }, [] {});
  for (const tl::Promise<int>& job : jobs) EXPECT_EQ(loop.run_until(job), 1);
}

struct ThrowsWhenMoved {
  ThrowsWhenMoved() = default;
  // NOLINTNEXTLINE(performance-noexcept-move-constructor)
  ThrowsWhenMoved(ThrowsWhenMoved&&) { throw std::runtime_error("cannot move"); }
  void operator()() const { ADD_FAILURE(); }
};

TEST_F(Faults, ACallableWhoseMoveThrows) {
  const tl::Sender sender = loop.weak_sender();
  const std::array<std::function<void()>, 7> ways{[&] { loop.post(ThrowsWhenMoved()); },
                                                  [&] { sender.post(ThrowsWhenMoved()); },
                                                  [&] { loop.set_timeout(ThrowsWhenMoved()); },
                                                  [&] { loop.queue_microtask(ThrowsWhenMoved()); },
                                                  [&] { loop.set_immediate(ThrowsWhenMoved()); },
                                                  [&] { tl::yield().then(ThrowsWhenMoved()); },
                                                  [&] { io.offload(ThrowsWhenMoved()); }};
  for (const auto& way : ways) {
    sender.post(trace("before"));
    EXPECT_EQ(error_of(way), "cannot move");
    sender.post(trace("after"));
    loop.run();
    EXPECT_EQ(trace.take(), "before after");
  }
}

TEST_F(Faults, NoThreadCanBeStarted) {
  if (sanitized) GTEST_SKIP() << "a sanitizer ends the process at such a stack size";
  const auto path = folder.file("file", "text");
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
  pthread_setattr_default_np(&impossible);
  EXPECT_THAT(failure_of(loop, io.read_file(path)).what(),
              HasSubstr("cannot start the thread tickloop-file"));
  EXPECT_THAT(failure_of(loop, io.offload([] {})).what(),
              HasSubstr("cannot start the thread tickloop-cpu"));
  EXPECT_THAT(error_of([&] { const tl::Monitor monitor(loop); }),
              HasSubstr("cannot start the thread"));
  loop.run_until(tl::sleep_for(5ms));
  pthread_setattr_default_np(&usual);
  EXPECT_EQ(loop.run_until(io.read_file(path)), "text");
  EXPECT_EQ(loop.run_until(io.offload([] { return 1; })), 1);
}

TEST_F(Faults, NoDescriptorIsLeft) {
  if (sanitized) GTEST_SKIP() << "a sanitizer needs descriptors of its own";
  const auto path = folder.file("file", "old");
  tl::TcpNetwork network(io);
  {
    const ResourceLimit none_left(RLIMIT_NOFILE, 0);
    EXPECT_EQ(failure_of(loop, io.read_file(path)).code(), std::errc::too_many_files_open);
    EXPECT_EQ(failure_of(loop, io.write_file(path, "new")).code(), std::errc::too_many_files_open);
    EXPECT_EQ(failure_of(loop, network.connect("127.0.0.1", 1)).code(),
              std::errc::too_many_files_open);
    EXPECT_THAT(error_of([&] { network.listen("127.0.0.1", 0); }),
                HasSubstr("Too many open files"));
    EXPECT_THAT(error_of([&] { static_cast<void>(loop.descriptor()); }),
                HasSubstr("Too many open files"));
  }
  EXPECT_EQ(loop.run_until(io.read_file(path)), "old");
  EXPECT_GE(loop.descriptor(), 0);
}

}  // namespace
