// What is lent to a job or a callback outlives it, and `exit` needs no job to end.
#include <cstdlib>
#include <latch>
#include <thread>

#include "support/fixtures.hpp"

namespace {

class Borrowing : public testing::Test {
 protected:
  /// A job that goes on for a while after `stop`.
  tl::Promise<void> slow_job(const std::stop_token& stop) {
    auto job = io.offload([this, stop] {
      started.count_down();
      while (!stop.stop_requested()) std::this_thread::yield();
      std::this_thread::sleep_for(20ms);
      ended = true;
    });
    started.wait();
    return job;
  }

  tl::Promise<void> fans_out(std::stop_token stop, bool nested) {
    const auto local = on_destruction([this] { unwound_after_job = ended; });
    const auto start = [this](const std::stop_token& inner) { return slow_job(inner); };
    const auto job = nested ? tl::with_timeout(start, 1h, stop) : slow_job(stop);
    co_await tl::all(job, tl::sleep_for(1h, stop));
  }

  std::latch started{1};
  std::atomic<bool> ended = false;
  bool unwound_after_job = false;
  tl::Loop loop;
  tl::Io io{loop};
};

TEST_F(Borrowing, ATimeoutUnwindsNoCoroutineUnderItsJob) {
  const auto work = [this](const std::stop_token& stop) { return fans_out(stop, false); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(work, 1ms)).code(), std::errc::timed_out);
  EXPECT_TRUE(unwound_after_job);
}

TEST_F(Borrowing, ClosingAScopeUnwindsNoCoroutineUnderAJobOfAnInnerTimeout) {
  tl::Scope scope;
  scope.spawn([this](const std::stop_token& stop) { return fans_out(stop, true); });
  loop.run_until(scope.close());
  EXPECT_TRUE(unwound_after_job);
}

TEST_F(Borrowing, ATimeoutWhoseWorkHasFailedWaitsForItsJob) {
  const auto work = [this](const std::stop_token& stop) {
    slow_job(stop);
    throw std::domain_error("failed");
  };
  EXPECT_THROW(loop.run_until(tl::with_timeout(work, 1h)), std::domain_error);
  EXPECT_TRUE(ended);
}

TEST_F(Borrowing, ATimeoutWhoseWorkHasSucceededWaitsForItsJob) {
  const auto work = [this](const std::stop_token& stop) {
    slow_job(stop);
    return 7;
  };
  EXPECT_EQ(loop.run_until(tl::with_timeout(work, 1ms)), 7);
  EXPECT_TRUE(ended);
}

TEST_F(Borrowing, AllHoldsARejectionBackUntilItsJobsHaveEndedAndARaceDoesNot) {
  std::stop_source stop;
  const auto job = slow_job(stop.get_token());
  const auto failed = tl::Promise<void>::reject(std::domain_error("failed"));
  const auto both = tl::all(tl::all(job.then([] {})), failed);
  EXPECT_THROW(loop.run_until(tl::race(job, failed)), std::domain_error);
  loop.run_for(1ms);
  EXPECT_FALSE(both.settled());
  stop.request_stop();
  EXPECT_THROW(loop.run_until(both), std::domain_error);
  EXPECT_TRUE(ended);
}

TEST_F(Borrowing, CancellingAJobEndsItsBlockingSend) {
  const tl::Channel<int> rows(1);
  tl::Scope().spawn([&] {
    io.blocking([this, remote = rows.remote()] {
      started.count_down();
      while (remote.blocking_send(0)) {
      }
      ended = true;
    });
    started.wait();
  });
  EXPECT_TRUE(ended);
}

TEST_F(Borrowing, AChunkLastsUntilThePromiseOfItsCallbackHasSettled) {
  const TemporaryFolder folder;
  const std::string content(100, 'x');
  const auto go_on = tl::with_resolvers();
  auto reading = std::make_unique<tl::Scope>();
  tl::Scope other;
  std::string seen;
  reading->spawn([&] {
    return io.read_chunks(folder.file("file", content), [&](std::string_view chunk) {
      loop.stop();
      return other.spawn([&, chunk] { return go_on.promise.then([&, chunk] { seen = chunk; }); });
    });
  });
  loop.run();
  reading.reset();
  go_on.resolver.resolve();
  loop.run();
  EXPECT_EQ(seen, content);
}

TEST_F(Borrowing, ARelativePathStartsFromTheWorkingDirectoryAtTheCall) {
  const TemporaryFolder first;
  const TemporaryFolder second;
  const auto restore = on_destruction(
      [was = std::filesystem::current_path()] { std::filesystem::current_path(was); });
  const std::filesystem::path meant = first.file("file", "old");
  const std::filesystem::path other = second.file("file", "other");
  std::filesystem::current_path(meant.parent_path());
  io.write_file("file", "first");
  io.write_file("file", "second");
  const auto read = io.read_file("file");
  std::filesystem::current_path(other.parent_path());
  EXPECT_EQ(loop.run_until(read), "second");
  EXPECT_EQ(loop.run_until(io.read_file(other)), "other");
}

// NOLINTBEGIN(concurrency-mt-unsafe)
#ifndef TICKLOOP_SANITIZED

void exit_beside_an_endless_job(bool from_a_job) {
  static tl::Loop loop;
  static tl::Io io(loop, tl::WorkerPool({.cpu_threads = 2}));
  static tl::Scope scope;
  static std::latch started(1);
  scope.spawn([] {
    io.offload([] {
      started.count_down();
      std::this_thread::sleep_for(1h);
    });
  });
  started.wait();
  if (from_a_job) {
    io.offload([] { std::exit(7); });
  } else {
    loop.post([] { std::exit(7); });
  }
  loop.run();
}

TEST(ExitDeathTest, ACallbackOrAWorkerCanExitWhileAJobRuns) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_beside_an_endless_job(false), testing::ExitedWithCode(7), "");
  for (int round = 0; round < 10; ++round)
    EXPECT_EXIT(exit_beside_an_endless_job(true), testing::ExitedWithCode(7), "");
}

#endif
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
