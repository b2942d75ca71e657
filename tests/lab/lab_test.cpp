#include <sys/wait.h>

#include <future>
#include <sstream>

#include "lab/report/report.hpp"
#include "lab/results/compare.hpp"
#include "lab/results/findings.hpp"
#include "lab/results/result_file.hpp"
#include "lab/results/statistics.hpp"
#include "lab/starve/accuracy.hpp"
#include "lab/starve/starve.hpp"
#include "lab/stress/stress.hpp"
#include "lab/stress/tally.hpp"
#include "lab/top.hpp"
#include "support/fixtures.hpp"

namespace {

lab::StressRun run_alone(const lab::StressOptions& options, tl::Clock clock = tl::Clock::steady) {
  lab::Rig rig(options, false, clock);
  lab::Measurement measurement(options);
  for (std::size_t count = 0; count < measurement.planned_slices(); ++count)
    rig.run_slice(measurement);
  return measurement.result();
}

class LabCommand : public testing::Test {
 protected:
  /// Gives the exit status, and leaves stdout and stderr in `output`.
  int run(const std::string& arguments, const std::string& prefix = "") {
    const std::string command = "cd '" + folder.path().string() + "' && " + prefix +
                                " '" LAB_PROGRAM "' " + arguments + " >output 2>&1";
    const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe)
    output = content_of(folder.path() / "output");
    return WEXITSTATUS(status);
  }

  TemporaryFolder folder;
  std::string output;
};

TEST(LabUnits, AreReadAsPeopleTypeThem) {
  for (const char* text : {"2M", "2m", "2e6", "2000k", "2 M/s", "2_000_000"})
    EXPECT_EQ(lab::parse_count(text), 2e6) << text;
  for (const char* text : {"1.5s", "1500ms", "1.5 S", "1500000us", "1500000\u00b5s"})
    EXPECT_EQ(lab::parse_time(text), 1500ms) << text;
  for (const char* text : {"", "fast", "-1k", "nan", "1e999", "5kk"})
    EXPECT_THROW(lab::parse_count(text), lab::UsageError) << text;
  EXPECT_THROW(lab::parse_time("5"), lab::UsageError);
}

TEST(LabMethod, AStallOfATenthOfTheTimePutsP99NearItsLength) {
  const lab::StressRun run = run_alone({.sources = {"timers"},
                                        .rate_per_s = 5000,
                                        .duration_ns = 10'000'000'000,
                                        .stall_ns = 100'000'000},
                                       tl::Clock::simulated);
  EXPECT_TRUE(run.sound());
  EXPECT_EQ(run.completed, 50'000);
  EXPECT_NEAR(static_cast<double>(run.latency_ns.percentile(99)), 90e6, 1.5e6);
  EXPECT_EQ(run.uncorrected_ns.percentile(99), 0)
      << "counting from the real send time hides the stall";
}

TEST(LabMethod, AStallShowsInAShortRunAndNotInItsTypicalWindow) {
  const lab::StressRun run = run_alone({.sources = {"timers"},
                                        .rate_per_s = 10'000,
                                        .duration_ns = 300'000'000,
                                        .stall_ns = 20'000'000},
                                       tl::Clock::simulated);
  EXPECT_EQ(run.windows.size(), 15);
  EXPECT_GT(lab::whole_run(run, 99).value().value, 15e6);
  EXPECT_EQ(lab::typical(run, &lab::Window::p99_ns).value().high, 0);
}

TEST(LabMethod, SlicesKeepTheRateOfABurstyLoad) {
  const lab::StressRun run =
      run_alone({.sources = {"timers"}, .load = "bursts", .rate_per_s = 10'000, .burst = 700},
                tl::Clock::simulated);
  EXPECT_GT(run.slices.size(), 5);
  EXPECT_EQ(run.completed, 15 * 700);
}

TEST(LabMethod, IntervalsCoverTheTruthNineteenTimesInTwenty) {
  tl::Random random(1);
  int whole_covered = 0;
  int median_covered = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<tl::Histogram> windows(30);
    std::vector<double> levels;
    tl::Histogram whole;
    // The tasks of a window share their luck, and the true median is 100,000.
    for (tl::Histogram& window : windows) {
      const double level = levels.emplace_back(50'000 + 100'000 * random.fraction());
      for (int task = 0; task < 20; ++task)
        window.record(std::llround(level + 20'000 * (random.fraction() - 0.5)));
      whole.merge(window);
    }
    const auto [low, high] = lab::percentile_interval(whole, windows, 50);
    whole_covered += low <= 1e5 && 1e5 <= high ? 1 : 0;
    median_covered +=
        lab::median_of(levels).low <= 1e5 && 1e5 <= lab::median_of(levels).high ? 1 : 0;
  }
  EXPECT_THAT((std::array{whole_covered, median_covered}),
              testing::Each(AllOf(testing::Ge(182), testing::Le(199))));
}

TEST(LabFindings, SubjectsDifferOnlyIfTheirRangesDoAndABusyMachineIsNamed) {
  lab::Results results{
      .machine = {.cores = 2},
      .sweeps = {
          {"a", 1, 4e6, {3e6, 5e6}}, {"b", 1, 3e6, {2e6, 3.5e6}}, {"c", 1, 1e6, {1e6, 2e6}}}};
  EXPECT_THAT(lab::findings(results),
              testing::ElementsAre(HasSubstr("It is ahead of c. It cannot be told apart from b.")));
  results.others_cpus = 1;
  EXPECT_THAT(lab::findings(results).at(0), HasSubstr("The machine was busy"));
}

TEST(LabMethod, TheTallyCatchesDuplicatesAndDisorder) {
  lab::StressRun run;
  lab::Tally tally(run, 1s, 1, 2, nullptr);
  for (const unsigned sequence : {1U, 0U, 2U})
    tally.receive_unordered({.sequence = sequence, .stream = 0}, true);
  EXPECT_EQ(run.misordered, 0);
  tally.receive_unordered({.sequence = 1, .stream = 0}, true);
  tally.receive({.sequence = 1, .stream = 1});
  EXPECT_EQ(run.misordered, 2);
  EXPECT_FALSE((lab::StressRun{.offered = 2, .completed = 1}.sound()));
}

TEST(LabStress, EverySubjectAccountsForEveryTaskUnderOverload) {
  for (const char* subject : {"tickloop", "libuv", "asio", "mutex", "tbb"}) {
    const lab::StressRun run = run_alone({.subject = subject,
                                          .rate_per_s = 200'000,
                                          .duration_ns = 200'000'000,
                                          .producers = 2,
                                          .payload_bytes = 100,
                                          .work_ns = 100'000,
                                          .capacity = 64});
    EXPECT_TRUE(run.sound()) << subject;
    EXPECT_GT(run.rejected, 0) << subject;
    EXPECT_GT(run.completed + run.still_queued, 0) << subject;
  }
}

TEST(LabStarve, TheStarvedRunIsLateAndDiagnosed) {
  for (const lab::Scenario& scenario : lab::scenarios()) {
    const lab::StarveVariant starved =
        lab::run_scenario(scenario, "browser", 150ms, {}).variants.at(1);
    EXPECT_GT(
        std::max(starved.probes.at("io").lag_ns.max(), starved.probes.at("task").lag_ns.max()),
        60'000'000)
        << scenario.name;
    EXPECT_THAT(starved.diagnosis, testing::Not(IsEmpty())) << scenario.name;
  }
}

// `tickloop-lab accuracy` gives the rates. On a loaded machine the OS may really be to blame.
TEST(LabAccuracy, EachCauseIsFoundInAMixOfHealthyLoad) {
  for (int number = 0; number <= static_cast<int>(tl::Cause::os_not_running); ++number) {
    const auto cause = static_cast<tl::Cause>(number);
    std::uint64_t seed = 1;
    while (seed <= 10 && !lab::diagnose_planted(cause, seed).right) ++seed;
    EXPECT_LE(seed, 10) << tl::to_string(cause);
  }
}

TEST(LabAccuracy, EachGuiltyLineIsFoundInAMixOfHealthyLoad) {
  for (const auto& row : lab::GuiltyLine::rows) {
    std::uint64_t seed = 1;
    while (seed <= 10 && !lab::diagnose_planted(row, seed).right) ++seed;
    EXPECT_LE(seed, 10) << row.name;
  }
}

lab::Results with_rates(const std::vector<double>& rates) {
  lab::Results results;
  for (const double rate : rates) results.stress.push_back({.achieved_per_s = rate});
  return results;
}

TEST(LabCompare, AllowsForTheSpread) {
  const lab::Results steady = with_rates({100, 101, 99, 100});
  EXPECT_TRUE(lab::compare(steady, with_rates({80, 81, 79, 80})).regression);
  EXPECT_THAT(lab::compare(steady, with_rates({120, 121, 119, 120})).text, HasSubstr("better"));
  EXPECT_THAT(lab::compare(steady, with_rates({50, 120, 60, 110})).text, HasSubstr("inconclusive"));
  EXPECT_FALSE(lab::compare(with_rates({100}), with_rates({80})).regression);
  EXPECT_TRUE(lab::compare(with_rates({100}), with_rates({50})).regression);
  lab::Results elsewhere = steady;
  elsewhere.machine.cores = 64;
  EXPECT_THAT(lab::compare(steady, elsewhere).text, HasSubstr("the machines differ"));
}

TEST(LabCompare, JudgesASingleRunByItsSlicesAndItsFloor) {
  const auto run_of = [](double rate, double spread, std::int64_t floor_ns) {
    lab::Results results = with_rates({rate});
    for (const double factor : {1 - spread, 1.0, 1.0, 1 + spread})
      results.stress[0].slices.push_back({rate * factor});
    results.floor = lab::StressRun{.windows = std::vector(3, lab::Window{.p50_ns = floor_ns})};
    return results;
  };
  EXPECT_TRUE(lab::compare(run_of(100, 0.05, 20), run_of(77, 0.05, 20)).regression);
  EXPECT_FALSE(lab::compare(run_of(100, 0.3, 20), run_of(77, 0.3, 20)).regression);
  EXPECT_FALSE(lab::compare(run_of(100, 0.08, 20), run_of(77, 0.08, 30)).regression);
  EXPECT_TRUE(lab::compare(run_of(100, 0.01, 20), run_of(77, 0.01, 30)).regression);
}

TEST(LabFiles, ThoseOfVersion1OpenWhole) {
  const lab::Results stress = lab::load_results(SAVED_RESULTS "/stress-v1.json");
  EXPECT_EQ(stress.stress.at(1).latency_ns.count(), 200);
  EXPECT_EQ(lab::to_json_text(stress), content_of(SAVED_RESULTS "/stress-v1.json"));
  EXPECT_EQ(lab::to_json_text(lab::load_results(SAVED_RESULTS "/starve-v1.json")),
            content_of(SAVED_RESULTS "/starve-v1.json"));
  EXPECT_EQ(lab::load_results(SAVED_RESULTS "/snapshot-v1.json")
                .snapshot.value()
                .sources.at("posted")
                .lag_ns.count(),
            4);
}

TEST(LabReport, KeepsUsersTextAsText) {
  lab::Results results = lab::load_results(SAVED_RESULTS "/snapshot-v1.json");
  results.command = "<script>";
  results.snapshot->reports.push_back({"<script>"});
  results.snapshot->sources["<script>"] = {};
  EXPECT_THAT(lab::to_html({results}),
              AllOf(HasSubstr("&#60;script&#62;"), testing::Not(HasSubstr("<script"))));
}

TEST_F(LabCommand, ABadValueNamesItsOption) {
  for (const std::string option :
       {"--rate fast", "--rate 0", "--rate 10,000", "--rate 1,500k", "--rate 2,5M", "--duration 5",
        "--producers 1.5", "--profile deno", "--seed -1", "--json no/such/file"}) {
    EXPECT_EQ(run("stress " + option), 2) << option;
    EXPECT_THAT(output, HasSubstr(option.substr(0, option.find(' '))));
  }
}

TEST_F(LabCommand, WritesEachFormatAndReadsItsOwn) {
  EXPECT_EQ(run("stress --source mix --rate 5k --duration 100ms --load poisson --json a.json --csv "
                "a.csv --hdr a.hgrm"),
            0)
      << output;
  EXPECT_THAT(content_of(folder.path() / "a.csv"),
              HasSubstr("tickloop,cpu+files+network+threads+timers,poisson"));
  EXPECT_THAT(content_of(folder.path() / "a.hgrm"), HasSubstr("#[Max"));
  EXPECT_EQ(run("report a.json --html a.html"), 0);
  EXPECT_THAT(content_of(folder.path() / "a.html"),
              AllOf(HasSubstr("Latency by percentile"), HasSubstr("Latency over time")));
  EXPECT_EQ(run("compare a.json a.json"), 0);

  static_cast<void>(folder.file("cut.json", content_of(folder.path() / "a.json").substr(0, 300)));
  EXPECT_EQ(run("compare a.json cut.json"), 2);
  EXPECT_THAT(output, HasSubstr("cut.json: not a result file: it is empty or truncated"));
  EXPECT_EQ(run("report a.csv"), 2);
}

TEST_F(LabCommand, ASweepFailsAPlantedStall) {
  EXPECT_EQ(run("stress --sweep --limit 5ms --rate 2k --duration 100ms --stall 30ms --pin"), 0);
  EXPECT_THAT(output, HasSubstr("tickloop: no rate that was tried kept p99 within 5 ms"));
}

TEST_F(LabCommand, ASweepFindsTheRateThatTheWorkAllows) {
  EXPECT_EQ(run("stress --sweep --limit 20ms --rate 4k --duration 60ms --work 200us --json a.json"),
            0);
  const lab::Sweep sweep = lab::load_results(folder.path() / "a.json").sweeps.at(0);
  EXPECT_THAT(output, HasSubstr("tickloop: the highest rate with p99 within 20 ms is "));
  EXPECT_LE(sweep.range_per_s[0], sweep.highest_rate_per_s);
  EXPECT_GE(sweep.range_per_s[1], sweep.highest_rate_per_s);
  EXPECT_LT(sweep.highest_rate_per_s, 6000);
}

TEST_F(LabCommand, SlicesDoNotHideAnOverload) {
  EXPECT_EQ(run("stress --rate 30k --work 50us --duration 600ms --capacity 2k"), 0);
  EXPECT_THAT(output,
              AllOf(HasSubstr("could not keep up"), HasSubstr("tickloop at 30k/s rejected")));
}

TEST_F(LabCommand, AFailedOutputSkipsNoOtherAndFailsTheStatus) {
  EXPECT_EQ(run("stress --rate 1k,2k --duration 20ms --json /dev/full --csv a.csv"), 2);
  EXPECT_THAT(output, AllOf(HasSubstr("--json: cannot write /dev/full"), HasSubstr("floor")));
  EXPECT_THAT(content_of(folder.path() / "a.csv"), HasSubstr("tickloop"));
  EXPECT_EQ(run("stress --rate 1k --duration 20ms --json a.json", "sh -c '\"$0\" \"$@\" | true'"),
            0);
  EXPECT_EQ(lab::load_results(folder.path() / "a.json").stress.size(), 1);
}

TEST_F(LabCommand, AFileThatIsNotOursIsRefusedBeforeItIsAllParsed) {
  std::string objects;
  for (int count = 0; count < 400'000; ++count) objects += "{},0,0,";
  // Each is cut off at its end, which the parser must not reach.
  for (const char* start :
       {"[", "{\"a\":[", "{\"format\":\"tickloop-lab\",\"version\":1,\"stress\":["}) {
    static_cast<void>(folder.file("large.json", start + objects));
    EXPECT_EQ(run("report large.json"), 2);
    EXPECT_THAT(output,
                AllOf(HasSubstr("not a result file"), testing::Not(HasSubstr("truncated"))));
  }
}

TEST_F(LabCommand, TopShowsWhatAMonitorPublishes) {
  tl::Loop loop(simulated());
  const std::filesystem::path file = folder.path() / "live.json";
  const tl::Monitor monitor(loop, {.on_report = [](const auto&) {}});
  const auto publish_after = [&](const char* label, tl::Duration length) {
    loop.run_until(tl::post_task([&] { tl::label(label), loop.advance(length); }));
    std::ofstream(file) << to_json(monitor.snapshot());
    // Loading takes a loop of its own.
    return std::async(std::launch::async, lab::load_results, file).get().snapshot.value();
  };
  const lab::SavedSnapshot first = publish_after("\033[31mslow", 900ms);
  const lab::SavedSnapshot interval = lab::interval_between(first, publish_after("quick", 10ms));
  EXPECT_EQ(interval.sources.at("posted").run_time_ns.count(), 1);
  EXPECT_EQ(interval.sites.at(0).label, "quick");
  EXPECT_EQ(run("top live.json --once"), 0);
  EXPECT_THAT(output, AllOf(HasSubstr("(?[31mslow)"), HasSubstr("The worst reports"),
                            HasSubstr("stalled for 900 ms")));
}

TEST_F(LabCommand, CtrlCKeepsWhatWasMeasured) {
  EXPECT_EQ(run("stress --rate 10k --duration 1h --json a.json",
                "timeout --foreground --preserve-status -s INT 1.5"),
            130);
  const lab::Results results = lab::load_results(folder.path() / "a.json");
  EXPECT_TRUE(results.interrupted);
  EXPECT_GT(results.stress.at(0).completed, 0);
}

}  // namespace
