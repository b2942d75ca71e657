// Stalls are reported while they last.
#include <atomic>

#include "support/fixtures.hpp"

namespace {

using tl::Cause;

/// The first report of a stall that `stall` makes; it must last until its flag is set.
tl::Report report_during(const std::function<void(tl::Loop&, const std::atomic<bool>&)>& stall,
                         Cause wanted) {
  tl::Loop loop;
  std::atomic<bool> reported = false;
  tl::Report seen;
  const auto on_report = [&, start = loop.now(),
                          cpu = counters::process_cpu_time()](const tl::Report& report) {
    if (reported || !report.ongoing) return;
    // On a loaded machine the OS may really be to blame: at first, or for all of a computation.
    const tl::Duration elapsed = std::chrono::steady_clock::now() - start;
    const bool had_little_cpu = counters::process_cpu_time() - cpu < elapsed / 3;
    if (wanted == Cause::long_callback && report.cause == Cause::os_not_running && had_little_cpu)
      wanted = report.cause;
    if (report.cause != wanted && elapsed < 20s) return;
    seen = report;
    reported = true;
  };
  const tl::Monitor monitor(loop, {.on_report = on_report});
  stall(loop, reported);
  loop.run();
  EXPECT_EQ(seen.cause, wanted);
  return seen;
}

TEST(Watchdog, NamesAnEndlessMicrotaskChainWhileItStarvesATimer) {
  bool fired = false;
  std::function<void()> link;
  const tl::Report report = report_during(
      [&](tl::Loop& loop, const std::atomic<bool>& reported) {
        loop.set_timeout([&] { fired = true; });
        link = [&] {
          EXPECT_FALSE(fired);
          if (!reported) loop.queue_microtask(link);
        };
        link();
      },
      Cause::microtask_chain);
  EXPECT_THAT(tl::to_string(report), AllOf(HasSubstr("has been stalled"),
                                           HasSubstr("microtasks started at watchdog_test.cpp")));
  EXPECT_TRUE(fired);
}

TEST(Watchdog, TellsComputingFromBlockingAndFromTheHost) {
  const auto wait_for = [](const std::atomic<bool>& reported, tl::Duration nap) {
    while (!reported) std::this_thread::sleep_for(nap);
  };
  report_during(
      [&](tl::Loop& loop, const auto& reported) { loop.post([&] { wait_for(reported, 0ms); }); },
      Cause::long_callback);
  report_during(
      [&](tl::Loop& loop, const auto& reported) { loop.post([&] { wait_for(reported, 20ms); }); },
      Cause::blocking_call);
  report_during(
      [&](tl::Loop& loop, const auto& reported) { loop.post([] {}), wait_for(reported, 1ms); },
      Cause::host_not_stepping);
}

}  // namespace
