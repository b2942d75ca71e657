// The lab's programs, as users run them.
#include <sys/wait.h>

#include <future>
#include <sstream>

#include "lab/catalogue.hpp"
#include "lab/results/result_file.hpp"
#include "lab/top.hpp"
#include "support/fixtures.hpp"

namespace lab = tl::lab;

namespace {

class LabCommand : public testing::Test {
 protected:
  /// Returns the exit status, and leaves stdout and stderr in `output`.
  int run(const std::string& arguments, const std::string& prefix = "") {
    const std::string command = "cd '" + folder.path().string() + "' && " + prefix + " '" +
                                program + "' " + arguments + " >output 2>&1";
    const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe)
    output = content_of(folder.path() / "output");
    return WEXITSTATUS(status);
  }

  std::string program = LAB_PROGRAM;
  TemporaryFolder folder;
  std::string output;
};

TEST_F(LabCommand, ABadValueNamesItsOption) {
  for (const std::string option :
       {"--rate fast", "--rate 0", "--rate 10,000", "--rate 1,500k", "--rate 2,5M", "--duration 5",
        "--producers 1.5", "--payload 65k", "--profile deno", "--seed -1", "--json no/such/file"}) {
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
  EXPECT_EQ(
      run("stress --sweep --limit 5ms --rate 2k --duration 100ms --stall 30ms --pin --json a.json"),
      1);
  EXPECT_THAT(output, AllOf(HasSubstr(" none "), HasSubstr("The planted stall exceeds it")));
  EXPECT_EQ(run("compare a.json a.json"), 1);
}

TEST_F(LabCommand, ASweepFindsTheRateThatTheWorkAllows) {
  EXPECT_EQ(run("stress --sweep --limit 20ms --rate 4k --duration 60ms --work 200us --json a.json"),
            0);
  const lab::Sweep sweep = lab::load_results(folder.path() / "a.json").sweeps.at(0);
  EXPECT_THAT(output, HasSubstr("highest rate with p99 within 20 ms"));
  EXPECT_LE(sweep.range_per_s[0], sweep.highest_rate_per_s);
  EXPECT_GE(sweep.range_per_s[1], sweep.highest_rate_per_s);
  EXPECT_LT(sweep.highest_rate_per_s, 6000);
}

TEST_F(LabCommand, SlicesDoNotHideAnOverload) {
  EXPECT_EQ(run("stress --rate 30k --work 50us --duration 600ms --capacity 2k"), 0);
  EXPECT_THAT(output, AllOf(HasSubstr("could not keep up"), testing::Not(HasSubstr("generator"))));
}

TEST_F(LabCommand, AFailedOutputSkipsNoOtherAndFailsTheStatus) {
  EXPECT_EQ(run("stress --rate 1k,2k --duration 20ms --json /dev/full --csv a.csv"), 2);
  EXPECT_THAT(output, AllOf(HasSubstr("--json: cannot write /dev/full"), HasSubstr("2k/s")));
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

TEST_F(LabCommand, ADamagedFileGetsAPlainMessage) {
  const std::string good = content_of(SAVED_RESULTS "/stress-v1.json");
  for (const auto& [from, to, message] : std::initializer_list<std::array<std::string, 3>>{
           {"\"cores\"", "\"kernels\"", "the field \"cores\" is missing"},
           {"\"cores\":", "\"cores\":\"two\",\"x\":", "must be of type number is of type string"},
           {"\"cores\":", "\"cores\":1e999,\"x\":", "a number is too large"},
           {"\"latency_ns\":[", "\"latency_ns\":[[1],", "a list is too short"},
           {"\"machine\":", "\"machine\":3,\"x\":", "a value is of the wrong type"}}) {
    static_cast<void>(
        folder.file("bad.json", std::string(good).replace(good.find(from), from.size(), to)));
    EXPECT_EQ(run("report bad.json"), 2);
    EXPECT_THAT(output, AllOf(HasSubstr(message), testing::Not(HasSubstr("json.exception"))));
  }
}

TEST_F(LabCommand, TheVisitOfScriptsRunFitsOneScreen) {
  std::string all;
  for (const char* command :
       {"stress --subject all --rate 10k,100k,1M,4M --duration 60ms", "starve --intensity 20ms"}) {
    EXPECT_EQ(run(command), 0) << output;
    all += output;
  }
  std::istringstream text(all);
  int lines = 0;
  for (std::string line; getline(text, line); ++lines) EXPECT_LE(line.size(), 80) << line;
  EXPECT_LE(lines, 35) << all;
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

class UsersLab : public LabCommand {
 protected:
  UsersLab() { program = USERS_LAB_PROGRAM; }

  int stress(const std::string& arguments) {
    return run("stress --json a.json " + arguments +
               (arguments.find("--duration") == std::string::npos ? " --duration 60ms" : ""));
  }
  lab::Results saved() { return lab::load_results(folder.path() / "a.json"); }
};

TEST_F(UsersLab, ThePayloadIsTheSizeOfTheCapture) {
  for (const auto& [option, bytes] :
       {std::pair{"0", "16"}, {"200", "200"}, {"201", "208"}, {"4k", "4096"}}) {
    EXPECT_EQ(stress("--subject ring --workload none --payload " + std::string(option)), 0);
    EXPECT_THAT(output, HasSubstr("tasks of " + std::string(bytes) + " bytes"));
  }
}

TEST_F(UsersLab, AMessageArrivesWholeThroughEveryQueue) {
  EXPECT_EQ(
      stress("--subject ring,batching,tickloop,libuv,asio,mutex,tbb,moodycamel --producers 3"), 0)
      << output;
  for (const lab::StressRun& each : saved().stress) {
    EXPECT_EQ(each.options.workload, "checked");
    EXPECT_EQ(each.options.payload_bytes, 16 + 64);
  }
  EXPECT_EQ(stress("--subject ring --payload 64"), 2);
  EXPECT_THAT(output, HasSubstr("at least 80 bytes"));
}

TEST_F(UsersLab, LatencyIncludesTheHandler) {
  EXPECT_EQ(stress("--subject tickloop --workload slow --rate 200 --duration 200ms"), 0);
  EXPECT_GE(saved().stress.at(0).uncorrected_ns.percentile(1), 990'000);
}

TEST_F(UsersLab, AQueueThatBlocksItsProducersIsOverloaded) {
  EXPECT_EQ(stress("--subject ring --workload slow --duration 300ms"), 0);
  EXPECT_THAT(output, AllOf(HasSubstr("overloaded"), testing::Not(HasSubstr("generator"))));
}

TEST_F(UsersLab, ASlowQueueIsOverloadedAndLosesNothing) {
  EXPECT_EQ(stress("--subject slow --workload none --rate 100/s,2k --duration 240ms"), 0) << output;
  EXPECT_THAT(output, HasSubstr("overloaded"));
}

TEST_F(UsersLab, AFaultyQueueFailsItsCheck) {
  for (const std::string subject : {"losing", "doubling", "swapping"}) {
    for (const char* mode : {"", " --sweep", " --flat-out"}) {
      EXPECT_EQ(stress("--duration 300ms --workload none --subject " + subject + mode), 1)
          << output;
      EXPECT_THAT(output, HasSubstr(subject + " FAILED"));
    }
  }
}

TEST_F(UsersLab, MisuseEndsTheProcessWithItsCause) {
  for (const auto& [arguments, message] :
       {std::pair{"--subject inline", "outside its queue's run()"},
        {"--subject endless", "Give the queue a stop()"},
        {"--subject tickloop --workload throwing", "throwing: the handler threw: out of stock"}}) {
    EXPECT_EQ(stress(arguments), 1);
    EXPECT_THAT(output, AllOf(HasSubstr("users-lab: "), HasSubstr(message)));
  }
}

TEST(LabCatalogue, RefusesANameThatAnOptionCouldNotSelect) {
  for (const char* name :
       {"", "a,b", "a b", "=1+1", "-x", "Tickloop", "ALL", "floor", "a-name-that-is-far-too-long"})
    EXPECT_THROW(lab::Catalogue({.subjects = {{name, nullptr}}}), lab::UsageError) << name;
}

}  // namespace
