#include <sys/wait.h>

#include <sstream>

#include "lab/report/report.hpp"
#include "lab/results/compare.hpp"
#include "lab/results/result_file.hpp"
#include "lab/starve/starve.hpp"
#include "lab/stress/stress.hpp"
#include "lab/stress/tally.hpp"
#include "support/fixtures.hpp"

namespace {

std::string content_of(const std::filesystem::path& path) {
  return (std::stringstream() << std::ifstream(path).rdbuf()).str();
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
  const lab::StressRun run = lab::run_stress({.sources = {"timers"},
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

TEST(LabMethod, TheTallyCatchesDuplicatesAndDisorder) {
  lab::StressRun run;
  lab::Tally tally(run, 2, nullptr);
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
    const lab::StressRun run = lab::run_stress({.subject = subject,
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
       {"--rate fast", "--rate 0", "--rate 10,000", "--duration 5", "--producers 1.5",
        "--profile deno", "--seed -1", "--json no/such/file"}) {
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
  EXPECT_THAT(content_of(folder.path() / "a.html"), HasSubstr("Latency by percentile"));
  EXPECT_EQ(run("compare a.json a.json"), 0);

  static_cast<void>(folder.file("cut.json", content_of(folder.path() / "a.json").substr(0, 300)));
  EXPECT_EQ(run("compare a.json cut.json"), 2);
  EXPECT_THAT(output, HasSubstr("cut.json: not a result file: it is empty or truncated"));
  EXPECT_EQ(run("report a.csv"), 2);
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
