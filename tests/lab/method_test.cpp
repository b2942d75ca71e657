// How the lab measures.
#include "lab/results/statistics.hpp"
#include "lab/starve/accuracy.hpp"
#include "lab/starve/starve.hpp"
#include "lab/stress/stress.hpp"
#include "lab/stress/tally.hpp"
#include "support/fixtures.hpp"

namespace lab = tl::lab;

namespace {

lab::StressRun run_alone(const lab::StressOptions& options, tl::Clock clock = tl::Clock::steady) {
  lab::Rig rig(lab::Catalogue(), options, false, clock);
  lab::Measurement measurement(options);
  for (std::size_t count = 0; count < measurement.planned_slices(); ++count)
    rig.run_slice(measurement);
  return measurement.result();
}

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
  for (const std::string& subject : lab::Catalogue().subject_names()) {
    EXPECT_TRUE(lab::is_built_in(subject));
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

TEST(LabStress, EverySubjectTakesTheLargestTask) {
  for (const std::string& subject : lab::Catalogue().subject_names()) {
    const lab::StressRun run = run_alone({.subject = subject,
                                          .rate_per_s = 1000,
                                          .duration_ns = 20'000'000,
                                          .payload_bytes = 65'536});
    EXPECT_TRUE(run.sound()) << subject;
    EXPECT_EQ(run.rejected, 0) << subject;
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

}  // namespace
