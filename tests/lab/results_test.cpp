// What the lab makes of figures that are given.
#include <sstream>

#include "lab/report/report.hpp"
#include "lab/results/compare.hpp"
#include "lab/results/result_file.hpp"
#include "lab/results/summary.hpp"
#include "lab/results/text.hpp"
#include "support/fixtures.hpp"

namespace lab = tl::lab;

namespace {

using Row = std::vector<std::string>;

/// A second in which every task took `latency_ns`, of which `lag_ns` were the generator's.
lab::StressRun steady_run(const std::string& subject, double rate, double latency_ns,
                          double lag_ns = 0) {
  const auto count = static_cast<std::uint64_t>(rate);
  const auto latency = static_cast<std::int64_t>(latency_ns);
  const auto raw = static_cast<std::int64_t>(latency_ns - lag_ns);
  lab::StressRun run{.options = {.subject = subject, .rate_per_s = rate},
                     .offered = count,
                     .completed = count,
                     .offered_per_s = rate,
                     .achieved_per_s = rate};
  run.latency_ns.record(latency, count);
  run.uncorrected_ns.record(raw, count);
  run.generator_lag_ns.record(latency - raw, count);
  for (std::int64_t index = -5; index <= 5; ++index)
    run.windows.push_back({0, count / 11, latency, latency + index * latency / 100, latency, raw});
  return run;
}

lab::StressRun with_stall(lab::StressRun run, std::int64_t length_ns) {
  run.latency_ns.record(length_ns, run.completed / 20);
  run.uncorrected_ns.record(length_ns, run.completed / 20);
  return run;
}

lab::Results results_of(std::vector<lab::StressRun> runs) {
  return {
      .machine = {.cores = 2}, .stress = std::move(runs), .floor = steady_run("floor", 1e4, 5e3)};
}

lab::Summary summary_of(const lab::Results& results) {
  return lab::summarise(results, lab::stress_sections(results)).at(0);
}

std::size_t count_of(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(LabVerdict, EveryRateGetsOneInTheTextAndOnThePage) {
  const lab::Results results = results_of(
      {steady_run("asio", 1e3, 10e3), steady_run("tbb", 1e3, 20e3), steady_run("asio", 1e4, 20e3),
       steady_run("tbb", 1e4, 10e3), steady_run("asio", 1e5, 10.1e3), steady_run("tbb", 1e5, 10e3),
       steady_run("asio", 1e6, 3e6, 2.9e6), steady_run("tbb", 1e6, 2e6, 1.9e6)});
  EXPECT_THAT(summary_of(results).table,
              testing::ElementsAre(Row{"rate", "best", "p50", "p99", "trust"},
                                   Row{"1k/s", "asio", "10 us", "10 us", "yes"},
                                   Row{"10k/s", "tbb", "10 us", "10 us", "yes"},
                                   Row{"100k/s", "tie: tbb, asio", "10 us", "10 us", "yes"},
                                   Row{"1M/s", "tie: tbb, asio", "2 ms", "2 ms", "generator"}));
  const std::string page = lab::to_html({results});
  const std::string opening = page.substr(0, page.find("</table>"));
  for (const std::string rate : {"1k/s", "10k/s", "100k/s", "1M/s"}) {
    EXPECT_THAT(lab::to_text(results, false), HasSubstr("\n  " + rate));
    EXPECT_THAT(opening, HasSubstr(">" + rate + "<"));
    const std::string rest = page.substr(page.find("<summary>At " + rate));
    const std::string part = rest.substr(0, rest.find("</details>"));
    EXPECT_EQ(count_of(part, "<svg"), 2) << rate;
    EXPECT_THAT(part, HasSubstr(R"(class="leads")")) << rate;
  }
}

TEST(LabVerdict, TheUsersSubjectHasARowWhereverItRanks) {
  EXPECT_THAT(summary_of(results_of({steady_run("ring", 1e4, 30e3), steady_run("asio", 1e4, 20e3),
                                     steady_run("tbb", 1e4, 10e3)}))
                  .table,
              testing::ElementsAre(testing::_, Row{"10k/s", "tbb", "10 us", "10 us", "yes"},
                                   Row{"", "(#3) ring", "30 us", "30 us", "yes"}));
}

TEST(LabVerdict, ASubjectIsOverloadedOrTheGeneratorIsLateButNeverBoth) {
  lab::StressRun slow = steady_run("asio", 1e6, 90e6, 50e6);
  slow.achieved_per_s = 5e5;
  EXPECT_EQ(lab::standing_of(slow).trust, lab::Trust::overloaded);
  lab::StressRun late = steady_run("asio", 1e6, 90e6, 89.99e6);
  late.achieved_per_s = late.offered_per_s = 5e5;
  EXPECT_EQ(lab::standing_of(late).trust, lab::Trust::generator);
  late.working_share = 0.99;  // The queue has blocked its producers.
  EXPECT_EQ(lab::standing_of(late).trust, lab::Trust::overloaded);
}

TEST(LabVerdict, StallsThatHitEverySubjectAreTheMachinesAndAreMentionedOnce) {
  std::vector<lab::StressRun> runs;
  for (const double rate : {1e4, 1e5}) {
    for (const char* subject : {"asio", "tbb", "ring"})
      runs.push_back(with_stall(steady_run(subject, rate, 10e3), 20'000'000));
  }
  const std::string text = lab::to_text(results_of(runs), true);
  EXPECT_EQ(count_of(text, "The machine was noisy"), 1);
  EXPECT_THAT(text, testing::Not(HasSubstr("stalls 20")));
  runs[2] = with_stall(steady_run("ring", 1e4, 5e3), 100'000'000);
  EXPECT_THAT(summary_of(results_of(runs)).table.at(2),
              testing::ElementsAre("", "(#3) ring", "5 us", "5 us", "stalls 100 ms"));
}

TEST(LabVerdict, StallsThatOnlyOneSubjectMeetsAreNotTheMachines) {
  const auto text_with = [](std::size_t stalls_in_push) {
    lab::StressRun ring = steady_run("ring", 1e4, 10e3);
    ring.latency_ns.record(20'000'000, 500);
    ring.generator_lag_ns.record(20'000'000, 500);
    ring.windows.resize(100, ring.windows[0]);
    for (std::size_t index = 0; index < stalls_in_push; ++index)
      ring.windows[index].p99_ns = 20'000'000;
    return lab::to_text(results_of({ring, steady_run("tbb", 1e4, 10e3)}), false);
  };
  EXPECT_THAT(text_with(10), AllOf(HasSubstr("stalls 20 ms"), testing::Not(HasSubstr("noisy"))));
  EXPECT_THAT(text_with(2), AllOf(HasSubstr("unknown cause"), testing::Not(HasSubstr("noisy"))));
}

TEST(LabVerdict, ABusyMachineIsNamed) {
  lab::Results results = results_of({steady_run("asio", 1e4, 10e3)});
  results.others_cpus = 1;
  EXPECT_EQ(summary_of(results).table.at(1).back(), "busy machine");
}

TEST(LabVerdict, SweepsDifferOnlyIfTheirRangesDo) {
  const lab::Table table = summary_of({.sweeps = {{"c", 1, 1e6, {1e6, 2e6}},
                                                  {"a", 1, 4e6, {3e6, 5e6}},
                                                  {"b", 1, 3e6, {2e6, 3.5e6}},
                                                  {"d", 1, 0}}})
                               .table;
  EXPECT_THAT(table, testing::ElementsAre(testing::_, Row{"a (tie)", "4M/s", "3M/s to 5M/s"},
                                          Row{"b (tie)", "3M/s", "2M/s to 3.5M/s"},
                                          Row{"c", "1M/s", "1M/s to 2M/s"}, Row{"d", "none", "-"}));
}

TEST(LabVerdict, TheLongestNamesAndWordsFitEightyColumns) {
  lab::Results results =
      results_of({steady_run(std::string(24, 'a'), 1.23e8, 1.23e6),
                  steady_run(std::string(24, 'b'), 1.23e8, 1.23e6),
                  with_stall(steady_run(std::string(24, 'c'), 1.23e8, 1.23e6), 1'230'000'000)});
  std::istringstream text(lab::to_text(results, false));
  for (std::string line; getline(text, line);) EXPECT_LE(line.size(), 80) << line;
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

TEST(LabCompare, FailsAGateThatHasNothingToJudgeBy) {
  const lab::Results found{.sweeps = {{"ring", 1000, 2e6}}};
  const lab::Results none{.sweeps = {{"ring", 1000, 0}}};
  EXPECT_FALSE(lab::compare(found, found).regression);
  for (const auto& [old, fresh] : {std::pair{none, none}, {found, none}, {none, found}}) {
    const lab::Comparison result = lab::compare(old, fresh);
    EXPECT_TRUE(result.regression);
    EXPECT_THAT(result.text,
                AllOf(HasSubstr("a sweep of ring found no rate"), testing::Not(HasSubstr("1/s"))));
  }
  lab::Results cut_short = found;
  cut_short.interrupted = true;
  EXPECT_TRUE(lab::compare(found, cut_short).regression);

  const lab::Results both{
      .stress = {steady_run("tickloop", 1e4, 10e3), steady_run("ring", 1e4, 10e3)}};
  const lab::Comparison without = lab::compare(both, {.stress = {both.stress[0]}});
  EXPECT_TRUE(without.regression);
  EXPECT_THAT(without.text, HasSubstr("no run of ring"));
  EXPECT_THAT(lab::compare(both, {.stress = {both.stress[1]}}).text,
              HasSubstr("Only in the old file: tickloop"));
}

TEST(LabCompare, RepetitionsRevealShortStallsAndFewRejections) {
  lab::StressRun run = steady_run("ring", 1e4, 60e3);
  const lab::Results old = results_of({run, run, run});
  const lab::StressRun stalled = with_stall(run, 3'500'000);
  lab::Results fresh = results_of({stalled, stalled, stalled});
  EXPECT_TRUE(lab::compare(old, fresh).regression);
  fresh.floor = with_stall(steady_run("floor", 1e4, 5e3), 3'000'000);
  EXPECT_FALSE(lab::compare(old, fresh).regression);

  run.completed -= run.rejected = 100;
  EXPECT_THAT(lab::compare(old, results_of({run, run, run})).text, HasSubstr("now rejects"));
  EXPECT_THAT(lab::compare(results_of({run, steady_run("ring", 1e5, 60e3)}), old).text,
              HasSubstr("no run of ring at 100k/s"));
}

lab::Results snapshot_with(std::int64_t lag_ns,
                           const std::vector<lab::SavedSnapshot::Site>& sites) {
  lab::SavedSnapshot snapshot{.elapsed_ns = 1'000'000'000, .busy_ns = 500'000'000, .sites = sites};
  snapshot.sources["timer"].lag_ns.record(lag_ns, 2000);
  return {.snapshot = snapshot};
}

TEST(LabCompare, ComparesSnapshotsByLagAndBySite) {
  const lab::Results old = snapshot_with(
      20'000, {{"a.cpp:10", "", 100'000'000, 1000}, {"a.cpp:20", "", 10'000'000, 1000}});
  // The lines have moved, the run is longer, and the lag is that of a hiccup.
  EXPECT_FALSE(lab::compare(old, snapshot_with(90'000, {{"a.cpp:20", "", 300'000'000, 3000},
                                                        {"a.cpp:30", "", 30'000'000, 3000}}))
                   .regression);
  const lab::Comparison slower = lab::compare(
      old, snapshot_with(
               20'000, {{"a.cpp:12", "", 100'000'000, 1000}, {"a.cpp:22", "", 40'000'000, 1000}}));
  EXPECT_TRUE(slower.regression);
  EXPECT_THAT(slower.text, testing::ContainsRegex("a.cpp:22 +10 us +40 us +\\+300% +worse"));
  // A site has been added, and the slow one has moved.
  EXPECT_TRUE(lab::compare(old, snapshot_with(20'000, {{"a.cpp:9", "", 1000, 1},
                                                       {"a.cpp:11", "", 400'000'000, 1000},
                                                       {"a.cpp:21", "", 10'000'000, 1000}}))
                  .regression);
  const lab::Comparison later = lab::compare(old, snapshot_with(900'000, old.snapshot->sites));
  EXPECT_TRUE(later.regression);
  EXPECT_THAT(later.text, testing::ContainsRegex("timer p50 .* worse"));
  EXPECT_TRUE(lab::compare(old, {.snapshot = lab::SavedSnapshot{}}).regression);
  EXPECT_THROW(lab::compare(old, with_rates({100})), lab::UsageError);
}

TEST(LabFiles, ThoseOfVersion1OpenWhole) {
  const lab::Results windows = lab::load_results(SAVED_RESULTS "/windows-v1.json");
  EXPECT_EQ(windows.stress.at(1).windows.size(), 5);
  EXPECT_THAT(lab::to_text(windows, true), AllOf(HasSubstr("5k/s"), HasSubstr("floor")));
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

}  // namespace
