// Pipes, standard streams, signals and child processes.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <future>

#include "support/descriptors.hpp"
#include "support/failing_calls.hpp"
#include "support/fixtures.hpp"

namespace {

using tl::Stdio;

class System : public testing::Test {
 protected:
  tl::Process start(std::vector<std::string> arguments,
                    const tl::ProcessOptions& options = {.output = Stdio::pipe}) {
    return loop.run_until(tl::start_process(io, std::move(arguments), options));
  }
  std::string output_of(std::vector<std::string> arguments,
                        const tl::ProcessOptions& options = {.output = Stdio::pipe}) {
    return loop.run_until(read_all(start(std::move(arguments), options).output()));
  }

  TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io{loop, tl::WorkerPool({.file_threads = 1})};
};

TEST_F(System, QuietPipesHoldNoThreadAndATimedOutReadLosesNoLine) {
  const auto path = folder.pipe("spoken");
  const auto whole = io.read_file(folder.pipe("quiet"));
  const tl::File reader = loop.run_until(io.open(path));
  const tl::File writer = loop.run_until(io.open(path, {.append = true}));
  const auto read = [&](const std::stop_token& stop) { return reader.read(100, {}, stop); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(read, 5ms)).code(), std::errc::timed_out);
  loop.run_until(writer.append("line\n"));
  EXPECT_EQ(loop.run_until(reader.stream().read_until("\n")), "line\n");
  const auto large = io.write_file(path, std::string(1'000'000, 'x'));
  EXPECT_EQ(loop.run_until(io.read_file(folder.file("small", "text"))), "text");
  EXPECT_EQ(loop.run_until(reader.stream().read_exactly(1'000'000)).size(), 1'000'000);
  loop.run_until(large);
  EXPECT_EQ(failure_of(loop, writer.truncate(0)).code(), std::errc::invalid_seek);
  EXPECT_FALSE(whole.settled());
}

TEST_F(System, StandardStreamsWorkOnEachKindAndLeaveTheFlagsAlone) {
  const failing::Interruptions interruptions;
  for (const std::string kind : {"pipe", "socket", "terminal", "terminal's master"}) {
    const auto [from, to] = make_ends(kind);
    const std::string line = std::string(kind == "terminal's master" ? 1000 : 500'000, 'x') + "\n";
    std::string got;
    {
      const Redirection input(STDIN_FILENO, from.get());
      const Redirection output(STDOUT_FILENO, to.get());
      tl::Io own(loop);
      tl::standard_output(own).send(line.substr(0, 10));
      tl::standard_output(own).send(line.substr(10));
      got = loop.run_until(tl::standard_input(own).read_until("\n", 1'000'000));
    }
    std::erase(got, '\r');
    EXPECT_TRUE(got == line) << kind;
    EXPECT_EQ((fcntl(from.get(), F_GETFL) | fcntl(to.get(), F_GETFL)) & O_NONBLOCK, 0) << kind;
  }
}

TEST(StandardStreams, WorkOnFilesAndWhenClosed) {
  const TemporaryFolder folder;
  const Descriptor from(open(folder.file("in", "text").c_str(), O_RDONLY));
  const Descriptor to(open(folder.file("out", "old ").c_str(), O_WRONLY | O_APPEND));
  std::array<std::uint64_t, 2> copied{};
  for (const bool closed : {true, false}) {
    const Redirection input(STDIN_FILENO, closed ? -1 : from.get());
    const Redirection output(STDOUT_FILENO, closed ? -1 : to.get());
    // Its own descriptors may take the closed numbers, so it ends before those are restored.
    tl::Loop loop;
    tl::Io own(loop);
    tl::standard_output(own).send("> ");
    copied.at(closed ? 0 : 1) =
        loop.run_until(tl::copy(tl::standard_input(own), tl::standard_output(own)));
  }
  EXPECT_THAT(copied, ElementsAre(0, 4));
  EXPECT_EQ(content_of(folder.path() / "out"), "old > text");
}

TEST_F(System, AStreamAtTheLimitOfAFilesSizeIsAnErrorAndNoSignal) {
  const Descriptor file(open(folder.file("small", "").c_str(), O_WRONLY | O_CLOEXEC));
  const tl::Stream stream = tl::descriptor_stream(io, file.get());
  const ResourceLimit limit(RLIMIT_FSIZE, 10);
  EXPECT_EQ(failure_of(loop, stream.write(std::string(20, 'x'))).code(), std::errc::file_too_large);
}

TEST_F(System, APipeWhoseReaderHasGoneIsAnErrorAndNoSignal) {
  auto [from, to] = make_ends("pipe");
  const tl::Stream stream = tl::descriptor_stream(io, to.get());
  from = {};
  EXPECT_EQ(failure_of(loop, stream.write("x")).code(), std::errc::broken_pipe);
}

TEST(StandardOutput, IsSentWholeHoweverTheLoopEndsUnlessAShutdownNamesIt) {
  for (const std::string ending : {"run", "drain", "destructor", "discard"}) {
    auto [from, to] = make_ends("pipe");
    std::latch may_read(ending == "discard" ? 1 : 0);
    auto received = std::async(std::launch::async, [&, number = from.get()] {
      may_read.wait();
      std::size_t total = 0;
      std::array<char, 4096> room{};
      for (ssize_t count = 0; (count = read(number, room.data(), room.size())) > 0;)
        total += static_cast<std::size_t>(count);
      return total;
    });
    std::string report;
    {
      const Redirection output(STDOUT_FILENO, std::exchange(to, {}).get());
      tl::Loop loop;
      tl::Io io(loop);
      tl::standard_output(io).send(std::string(1'000'000, 'x'));
      if (ending == "run") loop.run();
      if (ending == "drain") loop.shutdown({.deadline = 1min});
      if (ending == "discard")
        report = to_string(loop.shutdown({.mode = tl::ShutdownMode::discard}));
    }
    if (ending == "discard") may_read.count_down();
    const std::size_t missing = 1'000'000 - received.get();
    EXPECT_EQ(missing != 0, ending == "discard") << ending;
    if (missing != 0) {
      EXPECT_THAT(report,
                  HasSubstr("standard output (" + std::to_string(missing) + " bytes unsent)"));
    }
  }
}

TEST_F(System, ASignalThatHasComeWinsAChoiceAgainstWhatIsReady) {
  const tl::Signals signals(io, {SIGUSR1});
  ASSERT_EQ(raise(SIGUSR1), 0);
  EXPECT_EQ(loop.run_until(tl::race(signals.next(), tl::Promise<int>::resolve(0))), SIGUSR1);
}

TEST_F(System, ASignalThatNeverCameIsNoUnhandledRejection) {
  const auto handled = tl::Signals(io, {SIGUSR1}).next().then([] {});
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_TRUE(handled.rejected());
}

TEST_F(System, EveryListenerGetsASignalWhicheverThreadsExist) {
  loop.run_until(io.offload([] {}));
  std::latch listening(1);
  auto other = std::async(std::launch::async, [&] {
    tl::Loop own;
    tl::Io own_io(own);
    const tl::Signals signals(own_io, {SIGTERM});
    listening.count_down();
    return own.run_until(signals.next());
  });
  const tl::Signals signals(io, {SIGTERM, SIGUSR1});
  EXPECT_EQ(failure_of(loop, tl::with_timeout(signals.next(), 1ms)).code(), std::errc::timed_out);
  listening.wait();
  kill(getpid(), SIGTERM);
  EXPECT_EQ(other.get(), SIGTERM);
  EXPECT_EQ(loop.run_until(signals.next()), SIGTERM);
  signals.unref();
  const auto next = signals.next();
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_THROW(tl::Signals(io, {SIGKILL}), std::invalid_argument);
}

TEST_F(System, TheLastListenerPutsBackTheHostsActionAndMask) {
  struct sigaction hosts{};
  struct sigaction original{};
  hosts.sa_sigaction = [](int, siginfo_t*, void*) {};
  hosts.sa_flags = SA_SIGINFO;
  sigaddset(&hosts.sa_mask, SIGUSR2);
  sigaction(SIGUSR2, &hosts, &original);
  pthread_sigmask(SIG_BLOCK, &hosts.sa_mask, nullptr);
  {
    std::optional<tl::Signals> first(std::in_place, io, std::vector{SIGUSR2});
    const tl::Signals second(io, {SIGUSR2});
    first.reset();
    kill(getpid(), SIGUSR2);
    EXPECT_EQ(loop.run_until(second.next()), SIGUSR2);
  }
  struct sigaction after{};
  sigset_t mask;
  sigaction(SIGUSR2, &original, &after);
  pthread_sigmask(SIG_UNBLOCK, &hosts.sa_mask, &mask);
  EXPECT_EQ(after.sa_sigaction, hosts.sa_sigaction);
  EXPECT_NE(after.sa_flags & SA_SIGINFO, 0);
  EXPECT_EQ(sigismember(&after.sa_mask, SIGUSR2), 1);
  EXPECT_EQ(sigismember(&mask, SIGUSR2), 1);
}

TEST_F(System, AChildGetsItsArgumentsFolderAndEnvironmentAsText) {
  EXPECT_EQ(output_of({"printf", "%s|", "a b", "$HOME; ls", ""}), "a b|$HOME; ls||");
  EXPECT_EQ(
      output_of({"env"},
                {.output = Stdio::pipe, .environment = {{"A", "b=c"}}, .clear_environment = true}),
      "A=b=c\n");
  EXPECT_EQ(output_of({"pwd"}, {.output = Stdio::pipe, .folder = folder.path()}),
            canonical(folder.path()).string() + "\n");
}

TEST_F(System, AChildHasAnOrdinaryMaskAndNoneOfOurDescriptors) {
  const Descriptor inheritable(fcntl(STDERR_FILENO, F_DUPFD, 100));
  const auto before = signal(SIGPIPE, SIG_IGN);
  const std::string status = output_of({"cat", "/proc/self/status"});
  static_cast<void>(signal(SIGPIPE, before));
  EXPECT_THAT(status, AllOf(HasSubstr("SigBlk:\t0000000000000000"),
                            testing::ContainsRegex("SigIgn:\t[0-9a-f]{9}0000000")));
  EXPECT_EQ(output_of({"ls", "/proc/self/fd"}, {.input = Stdio::null, .output = Stdio::pipe}),
            "0\n1\n2\n3\n");
}

TEST_F(System, AChildsPipesCarryMoreThanTheyHold) {
  const failing::Interruptions interruptions;
  const tl::Process cat = start({"cat"}, {.input = Stdio::pipe, .output = Stdio::pipe});
  const std::string text(3'000'000, 'x');
  cat.input().send(text);
  cat.input().end();
  EXPECT_TRUE(loop.run_until(read_all(cat.output())) == text);
  EXPECT_TRUE(loop.run_until(cat.wait()).success());
  EXPECT_THAT(error_of([&] { static_cast<void>(cat.errors()); }), HasSubstr("Stdio::pipe"));
}

TEST_F(System, WaitGivesTheCodeOrTheSignalAndKillReachesNobodyAfterwards) {
  EXPECT_EQ(loop.run_until(start({"sh", "-c", "exit 3"}).wait()).code, 3);
  const tl::Process sleeper = start({"sleep", "100"});
  EXPECT_EQ(failure_of(loop, tl::with_timeout(sleeper.wait(), 1ms)).code(), std::errc::timed_out);
  EXPECT_TRUE(sleeper.kill());
  EXPECT_EQ(loop.run_until(sleeper.wait()).signal, SIGTERM);
  EXPECT_FALSE(sleeper.kill());
}

TEST_F(System, AProgramThatCannotStartIsAClearError) {
  EXPECT_THAT(error_of([&] { start({"no-such-program"}); }),
              AllOf(HasSubstr("\"no-such-program\""), HasSubstr("No such file")));
  EXPECT_THAT(error_of([&] { start({folder.file("text", "echo")}); }),
              HasSubstr("Permission denied"));
  EXPECT_THAT(error_of([&] { start({"true"}, {.folder = "/no/folder"}); }),
              HasSubstr("directory \"/no/folder\""));
  EXPECT_THAT(error_of([&] { start({"true", std::string(1, '\0')}); }),
              HasSubstr("Invalid argument"));
}

TEST_F(System, TheWaitEndsWithTheChildThoughItsOwnChildHoldsThePipe) {
  const tl::Process parent =
      start({"sh", "-c", "exec 3<&0; cat <&3 &"}, {.input = Stdio::pipe, .output = Stdio::pipe});
  EXPECT_TRUE(loop.run_until(parent.wait()).success());
  parent.input().send("later");
  parent.input().end();
  EXPECT_EQ(loop.run_until(read_all(parent.output())), "later");
}

TEST(Process, OneThatIsDroppedLeavesNoZombieEvenAfterItsLoop) {
  pid_t id = 0;
  {
    tl::Loop loop;
    tl::Io io(loop);
    id = loop.run_until(tl::start_process(io, {"sleep", "0.1"})).id();
  }
  for (int tries = 0; tries < 3000 && kill(id, 0) == 0; ++tries) std::this_thread::sleep_for(10ms);
  EXPECT_NE(kill(id, 0), 0);
}

}  // namespace
