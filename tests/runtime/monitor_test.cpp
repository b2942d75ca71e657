// What a monitor measures, and what it writes.
#include <sys/eventfd.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "support/fixtures.hpp"

namespace {

tl::MonitorOptions quiet() {
  return {.on_report = [](const tl::Report&) {}};
}

double in_ms(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }

TEST(Histogram, HasAnErrorBelowOnePercentAndAnExactMaximum) {
  tl::Random random(1);
  std::vector<std::int64_t> values(100'000);
  std::array<tl::Histogram, 2> halves;
  for (std::int64_t& value : values) {
    value = static_cast<std::int64_t>(random.next() >> (1 + random.below(63)));
    halves.at(random.below(2)).record(value);
  }
  halves[0].merge(halves[1]);
  std::ranges::sort(values);
  EXPECT_EQ(halves[0].count(), values.size());
  EXPECT_EQ(halves[0].max(), values.back());
  for (std::size_t rank = 100; rank <= values.size(); rank += 100) {
    const auto exact = static_cast<double>(values[rank - 1]);
    ASSERT_NEAR(static_cast<double>(halves[0].percentile(static_cast<double>(rank) / 1000)), exact,
                exact / 100);
  }
}

TEST(Monitor, AStallOfHalfTheRunShowsInTheUpperPercentiles) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  for (int index = 0; index < 3000; ++index) loop.after(index * 1ms, [] {});
  loop.run_for(1499ms);
  EXPECT_EQ(monitor.snapshot()[tl::Source::timer].lag.max(), 0);
  loop.post([&] { loop.advance(1501ms); });
  loop.run();
  const tl::Snapshot snapshot = monitor.snapshot();
  EXPECT_NEAR(in_ms(snapshot[tl::Source::timer].lag.percentile(75)), 750, 10);
  EXPECT_NEAR(in_ms(snapshot[tl::Source::timer].lag.percentile(99)), 1470, 15);
  EXPECT_NEAR(snapshot.utilisation, 0.5, 0.01);
  EXPECT_EQ(snapshot.reports.size(), 2) << "the stall, and one report for all of its victims";
}

TEST(Monitor, AnotherThreadSeesStarvedWorkDuringAStall) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  tl::Snapshot seen;
  loop.post([&, sender = loop.weak_sender()] {
    loop.after(10ms, [] {});
    loop.post([] {}, tl::Priority::background);
    loop.advance(20ms);
    std::jthread([&] { sender.post([] {}), sender.post([] {}); }).join();
    loop.advance(10ms);
    std::jthread([&] { seen = monitor.snapshot(); }).join();
  });
  loop.run();
  EXPECT_EQ(seen[tl::Source::timer].oldest, 20ms);
  EXPECT_EQ(seen[tl::Source::background].oldest, 30ms);
  EXPECT_EQ(seen[tl::Source::posted].oldest, 10ms);
  EXPECT_EQ(seen[tl::Source::posted].depth, 2);
  EXPECT_EQ(monitor.snapshot()[tl::Source::posted].oldest, 0ms);
}

TEST(Monitor, CountsCheckpointsAndLateAndDroppedFrames) {
  tl::Loop loop({.clock = tl::Clock::simulated, .frame_rate = 100});
  const tl::Monitor monitor(loop, quiet());
  int frames = 0;
  std::function<void()> frame = [&] {
    for (int count = 0; count < 3; ++count) loop.queue_microtask([&] { loop.advance(1us); });
    if (++frames < 5) loop.request_animation_frame(frame);
  };
  loop.request_animation_frame(frame);
  loop.after(15ms, [&] { loop.advance(27ms); });
  loop.run();
  const tl::Snapshot snapshot = monitor.snapshot();
  EXPECT_EQ(snapshot.frames.rendered, 5);
  EXPECT_EQ(snapshot.frames.late, 1);
  EXPECT_EQ(snapshot.frames.dropped, 2);
  EXPECT_EQ(snapshot[tl::Source::frame].lag.max(), tl::Duration(22ms).count());
  EXPECT_EQ(snapshot.checkpoint_jobs.max(), 3);
  EXPECT_EQ(snapshot.checkpoint_time.max(), 3000);
}

TEST(Monitor, ReportsAreRateLimitedAndGoToStderr) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop);
  for (int index = 0; index < 100; ++index) loop.after(index * 100ms, [&] { loop.advance(60ms); });
  testing::internal::CaptureStderr();
  loop.run();
  const std::string text = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(text, '\n'), 19);
  EXPECT_THAT(text, AllOf(HasSubstr("tickloop: the loop was stalled for 60 ms"),
                          HasSubstr("[9 earlier reports were held back]")));
}

TEST(Monitor, TheVictimsOfOneStallDoNotHideTheNextStall) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  for (std::uint32_t line = 1; line <= 20; ++line)
    loop.after(20ms, [] {}, tl::Site::intern("victim.js", line));
  loop.after(10ms, [&] { loop.advance(300ms); });
  const tl::Site second = tl::Site::current();
  loop.after(600ms, [&] { loop.advance(120ms); }, second);
  loop.run();
  const tl::Snapshot snapshot = monitor.snapshot();
  EXPECT_GT(snapshot.reports_held_back, 0);
  EXPECT_EQ(snapshot.reports.back().culprit.value().site.line(), second.line());
}

TEST(Monitor, TheRateLimitLetsAWorseIncidentThrough) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  for (int index = 0; index < 30; ++index)
    loop.after(index * 100ms, [&, index] { loop.advance(index == 25 ? 90ms : 60ms); });
  loop.run();
  EXPECT_EQ(monitor.snapshot().worst_reports.at(0).delay, 90ms);
  EXPECT_LT(monitor.snapshot().reports.size(), 15);
}

TEST(Monitor, ADescriptorsLagCoversAStallAndNotASleep) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile, .wait = tl::Wait::sleep});
    const tl::Monitor monitor(loop, quiet());
    const tl::detail::Descriptor event(eventfd(0, 0));
    const tl::Watch watch = loop.watch(event.get(), tl::Interest::read, [&] {
      eventfd_t count = 0;
      eventfd_read(event.get(), &count);
      loop.stop();
    });
    tl::TimePoint written;
    std::jthread writer([&] {
      std::this_thread::sleep_for(300ms);
      written = std::chrono::steady_clock::now();
      eventfd_write(event.get(), 1);
    });
    loop.run();
    writer.join();
    const tl::Snapshot asleep = monitor.snapshot();
    EXPECT_LT(tl::Duration(asleep[tl::Source::io].lag.max()), loop.now() - written + 150ms);

    loop.post([&] { eventfd_write(event.get(), 1), busy_for(100ms); });
    loop.run();
    EXPECT_GT(in_ms(monitor.snapshot().since(asleep)[tl::Source::io].lag.max()), 95);
  }
}

TEST(Monitor, ACoroutinesWorkCountsForTheTaskThatResumedIt) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  loop.run_until(tl::sleep_for(1ms).then([&] { loop.advance(80ms); }));
  EXPECT_EQ(in_ms(monitor.snapshot()[tl::Source::timer].run_time.max()), 80);
}

TEST(Monitor, SinceGivesTheFiguresOfAnInterval) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  const auto spend = [&](tl::Duration length) {
    loop.run_until(tl::post_task([&] { loop.advance(length); }));
  };
  spend(900ms);
  const tl::Snapshot earlier = monitor.snapshot();
  spend(100ms);
  loop.run_until(tl::sleep_for(300ms));
  const tl::Snapshot interval = monitor.snapshot().since(earlier);
  EXPECT_EQ(interval.elapsed, 400ms);
  EXPECT_NEAR(interval.utilisation, 0.25, 0.001);
  EXPECT_EQ(interval[tl::Source::posted].run_time.count(), 1);
  EXPECT_NEAR(in_ms(interval[tl::Source::posted].run_time.max()), 100, 1);
  EXPECT_EQ(interval.sites.at(0).time, 100ms);
  ASSERT_EQ(interval.worst_reports.size(), 1);
  EXPECT_EQ(interval.worst_reports[0].delay, 100ms);
  EXPECT_THROW(static_cast<void>(earlier.since(monitor.snapshot())), std::invalid_argument);
}

TEST(Monitor, ALongCallbackCountsForItsSiteWhileItRuns) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  tl::Snapshot during;
  loop.post([&] { loop.advance(300ms), during = monitor.snapshot(), loop.advance(100ms); });
  loop.run();
  EXPECT_EQ(during.sites.at(0).time, 300ms);
  EXPECT_EQ(monitor.snapshot().since(during).sites.at(0).time, 100ms);
}

TEST(Monitor, SeveralLoopsShareOnePrometheusPage) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  const tl::Snapshot idle = monitor.snapshot();
  loop.post([&] { loop.advance(2s); });
  loop.run();
  const std::string page = tl::to_prometheus(std::vector<tl::LabelledSnapshot>{
      {{{"loop", "0"}}, idle}, {{{"loop", "a\"b"}}, monitor.snapshot()}});
  EXPECT_THAT(page, AllOf(HasSubstr("counter\ntickloop_elapsed_seconds_total{loop=\"0\"} 0\n"
                                    "tickloop_elapsed_seconds_total{loop=\"a\\\"b\"} 2\n# HELP"),
                          HasSubstr("_bucket{loop=\"a\\\"b\",source=\"posted\",le=\"10\"} 1\n")));
  const std::string heading = "# TYPE tickloop_lag_seconds ";
  EXPECT_EQ(page.find(heading), page.rfind(heading));

  for (const char* name : {"", "1st", "a-b", "__own", "source"}) {
    const std::vector<tl::LabelledSnapshot> loops{{{{name, "0"}}, idle}};
    EXPECT_THROW(tl::to_prometheus(loops), std::invalid_argument) << name;
  }
  EXPECT_THROW(tl::to_prometheus(std::vector<tl::LabelledSnapshot>(2)), std::invalid_argument);
}

TEST(Monitor, PrometheusTextHasCumulativeBucketsAndEscapedLabels) {
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop, quiet());
  loop.post([&] { loop.advance(2ms); });
  loop.post([&] { tl::label("a\"b\\c\nd\xff"), loop.advance(20ms); });
  const std::string site = here(-1);
  loop.run();
  EXPECT_THAT(
      tl::to_prometheus(monitor.snapshot()),
      AllOf(HasSubstr("# TYPE tickloop_run_time_seconds histogram\n"),
            HasSubstr("tickloop_run_time_seconds_bucket{source=\"posted\",le=\"0.005\"} 1\n"),
            HasSubstr("tickloop_run_time_seconds_bucket{source=\"posted\",le=\"0.05\"} 2\n"),
            HasSubstr("tickloop_site_seconds_total{site=\"" + site +
                      "\",label=\"a\\\"b\\\\c\\nd\ufffd\"} 0.02\n")));
}

TEST(Monitor, PublishesASnapshotEachSecondAlsoDuringAStall) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "live.json";
  const auto published = [&] { return nlohmann::json::parse(std::ifstream(file)); };
  tl::Loop loop;
  EXPECT_THAT(error_of([&] { tl::Monitor(loop, {.publish = folder.path() / "no" / "file"}); }),
              HasSubstr("No such file"));
  {
    const tl::Monitor monitor(loop, {.on_report = [](const auto&) {}, .publish = file});
    loop.post([&] {
      while (!exists(file) || published().at("reports").empty()) std::this_thread::sleep_for(10ms);
    });
    loop.run();
    EXPECT_THAT(published().dump(), HasSubstr("has been stalled"));
  }
  EXPECT_TRUE(published().at("sources").contains("posted"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Monitor, TheTraceHasTracksArrowsAndUsersTextAsText) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Monitor monitor(loop, quiet());
  loop.post([] { tl::label("\"quoted\"\n\xff \u00e9"); });
  loop.run_until(tl::all(io.offload([] {}), io.read_file("/proc/self/comm")));
  std::stringstream text;
  monitor.write_trace(text);
  const auto trace = nlohmann::json::parse(text);
  std::map<std::string, std::vector<std::string>> names;
  for (const auto& event : trace.at("traceEvents"))
    names[event.at("ph")].push_back(event.at("ph") == "M" ? event.at("args").at("name")
                                                          : event.at("name"));
  EXPECT_THAT(names["M"], testing::IsSupersetOf({"loop", "CPU worker", "file worker"}));
  EXPECT_THAT(names["X"], testing::Contains(testing::StartsWith("\"quoted\"\n\ufffd \u00e9")));
  EXPECT_EQ(names["s"].size(), 5);
  EXPECT_EQ(names["f"].size(), 5);
  EXPECT_EQ(trace.at("otherData").at("dropped_events"), 0);
  EXPECT_EQ(nlohmann::json::parse(tl::to_json(monitor.snapshot())).at("format"),
            "tickloop-snapshot");
  EXPECT_THAT(error_of([&] { monitor.write_trace("/dev/full"); }), HasSubstr("No space left"));
}

TEST(Monitor, TheRecorderIsBoundedAndIsWrittenAtAStall) {
  const TemporaryFolder folder;
  tl::Loop loop(simulated());
  {
    const tl::Monitor monitor(loop, {.on_report = [](const auto&) {},
                                     .trace_events = 100,
                                     .trace_on_stall = folder.path() / "stall.json"});
    for (int count = 0; count < 1000; ++count) loop.post([] {});
    loop.post([&] { loop.advance(1s); });
    loop.run();
  }
  const auto trace = nlohmann::json::parse(std::ifstream(folder.path() / "stall.json"));
  EXPECT_EQ(trace.at("otherData").at("dropped_events"), 902);
}

TEST(Monitor, MayBeReadWhileTheLoopRunsAndAfterItIsGone) {
  auto loop = std::make_unique<tl::Loop>();
  const tl::Monitor monitor(*loop, {.on_report = [](const auto&) {}, .trace_events = 64});
  std::uint64_t ran = 0;
  loop->unref(loop->on_idle_phase([&] { tl::label(std::to_string(++ran)); }));
  std::jthread reader([&, keep = loop->sender()] {
    for (int count = 0; count < 20; ++count) {
      std::stringstream text;
      monitor.write_trace(text);
      EXPECT_TRUE(nlohmann::json::accept(text));
      EXPECT_LE(monitor.snapshot().utilisation, 1);
    }
  });
  loop->run();
  loop.reset();
  EXPECT_EQ(monitor.snapshot()[tl::Source::hook].run_time.count(), ran);
}

}  // namespace
