#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <latch>
#include <set>
#include <thread>
#include <tickloop/runtime.hpp>

#include "base/descriptor.hpp"
#include "stacks/stalls.hpp"

namespace {

namespace tl = tickloop;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using Clock = std::chrono::steady_clock;

const bool sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr;
const bool samples_running_code = dlsym(RTLD_DEFAULT, "__tsan_init") == nullptr;

tl::Duration cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + tl::Duration(time.tv_nsec);
}

class Stacks : public testing::Test {
 protected:
  /// Returns the report of a timer that the stall makes late.
  tl::Report report_of(const std::function<void()>& start) {
    const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}, .stacks = sampler});
    loop.post(start);
    loop.run();
    const std::vector<tl::Report> reports = monitor.snapshot().worst_reports;
    const auto found =
        std::ranges::find_if(reports, [](const auto& each) { return each.victim && each.culprit; });
    return found != reports.end() ? *found : tl::Report();
  }

  /// Stalls for 200 ms, of CPU time unless it `blocks`.
  void stall_in(void (*run)(Stall&), bool blocks) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    const tl::detail::Descriptor reading(stall.pipe = ends[0]);
    const tl::detail::Descriptor writing(ends[1]);
    clockid_t clock = CLOCK_MONOTONIC;
    if (!blocks) pthread_getcpuclockid(pthread_self(), &clock);
    stall.is_over = false;
    std::latch locked(1);
    const std::jthread other([&] {
      const std::scoped_lock lock(stall.mutex);
      locked.count_down();
      for (const auto end = cpu_time(clock) + 200ms; cpu_time(clock) < end;)
        std::this_thread::sleep_for(10ms);
      stall.is_over = true;
      EXPECT_EQ(write(writing.get(), "x", 1), 1);
    });
    locked.wait();
    run(stall);
  }

  tl::Report report_of(const StallBuild& build, const StallKind& kind) {
    static std::function<void()> next;
    next = [&] { set_victim(), stall_in(kind.run, kind.blocks); };
    return report_of([&] { build.handle([](Stall&) { next(); }, stall); });
  }
  void set_victim() {
    loop.after(1ms, [] {});
  }

  std::shared_ptr<tl::StackSampler> sampler = tl::stack_sampler();
  tl::Loop loop;
  Stall stall;
};

void expect_line(const tl::Report& report, const StallKind& kind, const Stall& stall) {
  ASSERT_FALSE(report.stack.empty()) << kind.function << ": " << to_string(report);
  const std::string text = to_string(report);
  EXPECT_THAT(text, AllOf(HasSubstr(kind.function +
                                    (" (stalls.cpp:" + std::to_string(stall.guilty_line)) + "), "),
                          HasSubstr("\n  at ")));
  EXPECT_GT(report.stack_share, 0.5) << text;
  std::string callers;
  for (const tl::StackFrame& frame : report.stack)
    callers += frame.file.ends_with("stalls.cpp") ? frame.function + ";" : "";
  EXPECT_THAT(callers, testing::ContainsRegex("middle;[a-z:]*handle;$")) << text;
  EXPECT_TRUE(std::ranges::is_partitioned(report.stack, &tl::StackFrame::is_users));
}

TEST_F(Stacks, NameTheLineInOptimisedCodeWithoutFramePointers) {
  const StallBuild build = optimised::build();
  for (const StallKind& kind : build.kinds) {
    if (kind.blocks || samples_running_code) expect_line(report_of(build, kind), kind, stall);
  }
}

TEST_F(Stacks, NameTheLineInADebugBuild) {
  const StallBuild build = plain::build();
  for (const StallKind& kind : build.kinds) {
    if (kind.blocks || samples_running_code) expect_line(report_of(build, kind), kind, stall);
  }
}

TEST_F(Stacks, NameWhereMostOfALongStallWent) {
  const StallBuild build = optimised::build();
  const tl::Report report = report_of([&] {
    set_victim();
    for (const std::size_t kind : {4U, 5U, 5U, 5U, 6U}) stall_in(build.kinds[kind].run, true);
  });
  EXPECT_THAT(report.stack.at(0).function, EndsWith("locks")) << to_string(report);
  EXPECT_LT(report.stack_share, 0.9);
}

TEST_F(Stacks, AreNamedAgainAfterAShortageOfDescriptors) {
  if (sanitized) GTEST_SKIP() << "a sanitizer needs descriptors of its own";
  const StallBuild build = optimised::build();
  const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}, .stacks = sampler});
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  for (const rlim_t spare : {0U, 1U, 100U}) {
    const auto first_free = static_cast<rlim_t>(tl::detail::Descriptor(dup(0)).get());
    const rlimit lower{first_free + spare, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &lower);
    stall.is_over = false;
    const std::jthread other([&] { std::this_thread::sleep_for(300ms), stall.is_over = true; });
    loop.post([&] { build.kinds[4].run(stall); });
    loop.run();
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  EXPECT_THAT(to_string(monitor.snapshot().reports.back()), HasSubstr("sleeps (stalls.cpp:"));
}

TEST_F(Stacks, SurviveAProgramThatResetsItsSignals) {
  if (!samples_running_code) GTEST_SKIP() << "ThreadSanitizer delays signals";
  const tl::Report report = report_of([&] {
    set_victim();
    const auto compute = [](tl::Duration length) {
      for (const auto end = cpu_time(CLOCK_THREAD_CPUTIME_ID) + length;
           cpu_time(CLOCK_THREAD_CPUTIME_ID) < end;) {
      }
    };
    compute(100ms);
    std::array<struct sigaction, NSIG> before{};
    const struct sigaction reset{};
    for (int number = 1; number < NSIG; ++number)
      sigaction(number, &reset, &before.at(static_cast<std::size_t>(number)));
    compute(50ms);
    for (int number = 1; number < NSIG; ++number)
      sigaction(number, &before.at(static_cast<std::size_t>(number)), nullptr);
  });
  EXPECT_EQ(report.cause, tl::Cause::long_callback);
}

TEST_F(Stacks, ComeWhileTheStallLasts) {
  std::string text;
  const auto on_report = [&](const tl::Report& report) {
    if (report.stack.empty() || stall.is_over) return;
    text = to_string(report);
    stall.is_over = true;
  };
  const tl::Monitor monitor(loop, {.on_report = on_report, .stacks = sampler});
  loop.post([&] { optimised::build().kinds[4].run(stall); });
  loop.run();
  EXPECT_THAT(text, AllOf(HasSubstr("has been stalled"), HasSubstr("sleeps (stalls.cpp:"),
                          HasSubstr("sleep_for")));
}

TEST_F(Stacks, NameALibraryThatIsLoadedLaterAndLeaveNoDescriptorForAChild) {
  if (!samples_running_code) GTEST_SKIP() << "ThreadSanitizer delays signals";
  const auto inheritable = [] {
    std::set<int> numbers;
    for (int number = 0; number < 256; ++number) {
      if (fcntl(number, F_GETFD) == 0) numbers.insert(number);
    }
    return numbers;
  };
  const std::set<int> before = inheritable();
  static void (*spin)(const std::atomic<bool>&) = nullptr;
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(LIBRARY, RTLD_NOW);
    spin = reinterpret_cast<decltype(spin)>(dlsym(library, "spin_in_library"));
    const tl::Report report = report_of([&] {
      set_victim();
      stall_in([](Stall& each) { spin(each.is_over); }, false);
    });
    EXPECT_THAT(to_string(report), HasSubstr("at spin_in_library (library.cpp:5)"));
    dlclose(library);
    const StallBuild build = optimised::build();
    expect_line(report_of(build, build.kinds[0]), build.kinds[0], stall);
  }
  EXPECT_EQ(inheritable(), before);
}

TEST_F(Stacks, EndNoWaitEarly) {
  const tl::Monitor monitor(
      loop, {.threshold = 1ms, .on_report = [](const tl::Report&) {}, .stacks = sampler});
  int interrupted = 0;
  for (int task = 0; task < 40; ++task) {
    loop.post([&] {
      for (int round = 0; round < 150; ++round) {
        for (const auto end = Clock::now() + round * 1us; Clock::now() < end;) {
        }
        const timespec pause{0, 20'000};
        const int result =
            round % 2 == 0 ? nanosleep(&pause, nullptr) : ppoll(nullptr, 0, &pause, nullptr);
        interrupted += result != 0 ? 1 : 0;
      }
    });
  }
  loop.run();
  EXPECT_EQ(interrupted, 0);
  const std::vector<tl::Report> reports = monitor.snapshot().reports;
  EXPECT_TRUE(std::ranges::any_of(reports, [](const auto& each) { return !each.stack.empty(); }));
}

TEST_F(Stacks, AskNoDebuginfodServer) {
  const tl::detail::Descriptor server(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(server.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(server.get(), 8), 0);
  getsockname(server.get(), reinterpret_cast<sockaddr*>(&address), &size);
  const std::string url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  setenv("DEBUGINFOD_URLS", url.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  const StallBuild build = optimised::build();
  expect_line(report_of(build, build.kinds[4]), build.kinds[4], stall);
  pollfd connection{server.get(), POLLIN, 0};
  EXPECT_EQ(poll(&connection, 1, 0), 0);
}

TEST_F(Stacks, SayOnceThatTheSignalIsBlockedAndReportWithoutThem) {
  if (!samples_running_code) GTEST_SKIP() << "ThreadSanitizer delays signals";
  const StallBuild build = optimised::build();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  testing::internal::CaptureStderr();
  for (int round = 0; round < 2; ++round) {
    const tl::Report report = report_of([&] {
      set_victim();
      pthread_sigmask(SIG_BLOCK, &all, &before);
      stall_in(build.kinds[0].run, false);
      pthread_sigmask(SIG_SETMASK, &before, nullptr);
    });
    EXPECT_EQ(report.cause, tl::Cause::long_callback);
    EXPECT_TRUE(report.stack.empty() || !report.stack.front().function.ends_with("computes"));
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "tickloop: the stacks of running callbacks are not sampled: the loop's thread has "
            "blocked the signal\n");
}

}  // namespace
