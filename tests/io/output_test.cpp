// Standard streams belong to the whole program, and no write to a terminal blocks.
#include <termios.h>

#include "support/descriptors.hpp"

namespace {

std::string output_of(const std::function<void(tl::Loop&, tl::Io&)>& program,
                      tl::Duration pause = {}) {
  const auto run = [&] {
    const Redirection errors(STDERR_FILENO, STDOUT_FILENO);
    tl::Loop loop;
    tl::Io io(loop);
    program(loop, io);
  };
  return written_to(STDOUT_FILENO, run, pause);
}

TEST(StandardStreams, NoCopyEndCloseOrResetOfOneHandleEndsThemForTheOthers) {
  const auto program = [](tl::Loop& loop, tl::Io& io) {
    const tl::Stream held = tl::standard_output(io);
    const tl::Process child =
        loop.run_until(tl::start_process(io, {"printf", "1"}, {.output = tl::Stdio::pipe}));
    loop.run_until(tl::copy(child.output(), held));
    held.send("2");
    tl::standard_output(io).end();
    held.send("3");
    tl::standard_output(io).close();
    held.send("4");
    tl::standard_output(io).reset();
    loop.run_until(held.write("5"));
  };
  EXPECT_EQ(output_of(program), "12345");
}

TEST(StandardStreams, KeepTheOrderOfTheCallsAlsoWithAFullPipeAndAgainstAChild) {
  const std::string much(200'000, '.');
  const auto program = [&](tl::Loop& loop, tl::Io& io) {
    tl::Io second(loop);
    tl::standard_output(io).send(much + "1");
    tl::standard_error(io).send("2");
    tl::standard_output(second).send("3");
    loop.run_until(loop.run_until(tl::start_process(io, {"printf", "4"})).wait());
    tl::standard_error(io).send("5");
  };
  EXPECT_TRUE(output_of(program, 200ms) == much + "12345");
}

TEST(StandardStreams, WaitForAFullPipeAfterACloseAndWorkAfterAShutdown) {
  const auto print = [] {
    tl::Loop loop;
    tl::Io io(loop);
    const tl::Stream output = tl::standard_output(io);
    output.send("a");
    loop.run_until(output.close());
    loop.run_until(output.write(std::string(500'000, 'b')));
    loop.shutdown();
    output.send("c");
  };
  EXPECT_EQ(written_to(STDOUT_FILENO, print, 100ms).size(), 500'002);
}

TEST(StandardStreams, AChildDoesNotTearALongLine) {
  const std::string line = std::string(100'000, 'x') + "\n";
  const auto print = [&] {
    tl::Loop loop;
    tl::Io io(loop);
    tl::standard_output(io).send(line);
    loop.run_until(loop.run_until(tl::start_process(io, {"echo", "child"})).wait());
  };
  EXPECT_TRUE(written_to(STDOUT_FILENO, print, 200ms) == line + "child\n");
}

TEST(StandardStreams, OneLongCallbackMayPrintFarMoreThanTheLimitToAReaderThatKeepsUp) {
  const auto print = [] {
    tl::Loop loop;
    tl::Io io(loop);
    const tl::Stream output = tl::standard_output(io);
    output.set_limits({.max_queued = 1000});
    for (int part = 0; part < 300; ++part, std::this_thread::sleep_for(10ms))
      output.send(std::string(part == 0 ? 100'000 : 1000, 'x'));
  };
  EXPECT_EQ(written_to(STDOUT_FILENO, print).size(), 399'000);
}

TEST(StandardStreams, MoreThanTheLimitAtOnceArrivesWhole) {
  const auto program = [](tl::Loop& loop, tl::Io& io) {
    tl::standard_output(io).set_limits({.max_queued = 100'000});
    for (int line = 0; line < 2000; ++line) tl::standard_output(io).send(std::string(1000, 'x'));
    loop.run_until(tl::standard_output(io).close());
  };
  EXPECT_EQ(output_of(program, 100ms).size(), 2'000'000);
}

TEST(StandardStreams, AFailureIsReportedOnceAndLaterOutputIsTriedAgain) {
  const TemporaryFolder folder;
  const auto path = folder.file("log", "");
  std::error_code failure;
  {
    const Descriptor log(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    const Redirection output(STDOUT_FILENO, log.get());
    tl::Loop loop;
    tl::Io io(loop);
    {
      const ResourceLimit full(RLIMIT_FSIZE, 0);
      tl::standard_output(io).send("lost");
      failure = failure_of(loop, tl::standard_output(io).drain()).code();
    }
    tl::standard_output(io).send("kept");
    loop.run_until(tl::standard_output(io).close());
  }
  EXPECT_EQ(failure, std::errc::file_too_large);
  EXPECT_EQ(content_of(path), "kept");
}

TEST(StandardStreams, NoLineIsTornByAnotherLoops) {
  for (const std::size_t length : {99U, 9999U}) {
    const auto log = [length](char letter) {
      tl::Loop loop;
      tl::Io io(loop);
      for (std::size_t sent = 0; sent < 3'000'000; sent += length)
        tl::standard_output(io).send(std::string(length, letter) + "\n");
      loop.run();
    };
    const auto log_on_two_loops = [&] {
      const std::jthread other(log, 'a');
      log('b');
    };
    std::istringstream lines(written_to(STDOUT_FILENO, log_on_two_loops, 100ms));
    std::size_t whole = 0;
    for (std::string line; std::getline(lines, line);)
      whole += line == std::string(length, line[0]) ? 1 : 0;
    EXPECT_EQ(whole, 2 * ((3'000'000 + length - 1) / length));
  }
}

TEST(StandardStreams, AMonitorsReportDoesNotWaitForAFullPipe) {
  const PipeEnds unread;
  const Redirection errors(STDERR_FILENO, unread.writer.get());
  const std::string filling(65'536, 'x');
  ASSERT_EQ(write(STDERR_FILENO, filling.data(), filling.size()), std::ssize(filling));
  tl::Loop loop(simulated());
  const tl::Monitor monitor(loop);
  loop.after(1ms, [] {});
  loop.post([&] { loop.advance(1s); });
  loop.run();
  EXPECT_FALSE(monitor.snapshot().reports.empty());
}

class Terminals : public testing::Test {
 protected:
  Terminals() {
    unlockpt(master.get());
    std::array<char, 64> name{};
    ptsname_r(master.get(), name.data(), name.size());
    terminal = Descriptor(open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    termios settings{};
    tcgetattr(terminal.get(), &settings);
    cfmakeraw(&settings);
    tcsetattr(terminal.get(), TCSANOW, &settings);
  }

  Descriptor master{posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  Descriptor terminal;
  tl::Loop loop;
  tl::Io io{loop};
};

TEST_F(Terminals, AWriteToEitherSideWaitsWithoutBlockingAndLeavesTheFlags) {
  const tl::Stream outside = tl::descriptor_stream(io, master.get());
  const tl::Stream inside = tl::descriptor_stream(io, terminal.get());
  const std::string much(300'000, 'x');
  outside.send(much);
  inside.send(much);
  loop.run_until(tl::sleep_for(5ms));
  EXPECT_EQ(fcntl(master.get(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_TRUE(loop.run_until(inside.read_exactly(much.size())) == much);
  loop.run_until(outside.end());
  EXPECT_TRUE(loop.run_until(outside.read_exactly(much.size())) == much);
}

TEST_F(Terminals, TheMasterGetsEveryByteAndThenAnOrdinaryEnd) {
  const std::string much(300'000, 'x');
  const std::jthread writer([&] {
    EXPECT_EQ(write(terminal.get(), much.data(), much.size()), std::ssize(much));
    terminal = {};
  });
  EXPECT_TRUE(loop.run_until(read_all(tl::descriptor_stream(io, master.get()))) == much);
}

TEST_F(Terminals, AWriteToAFullTerminalFailsOnceItsOtherSideHasClosed) {
  const auto written = tl::descriptor_stream(io, master.get()).write(std::string(1'000'000, '\n'));
  terminal = {};
  EXPECT_EQ(failure_of(loop, written).code(), std::errc::broken_pipe);
}

TEST(Children, OneThatIgnoresACopyDoesNotEndItsParent) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Process child =
      loop.run_until(tl::start_process(io, {"true"}, {.input = tl::Stdio::pipe}));
  const Descriptor zeros(open("/dev/zero", O_RDONLY | O_CLOEXEC));
  tl::copy(tl::descriptor_stream(io, zeros.get()), child.input());
  EXPECT_NO_THROW(loop.run());
}

TEST(BorrowedSockets, EndHalfClosesAndCloseLeavesTheSocketAlone) {
  tl::Loop loop;
  tl::Io io(loop);
  const std::array<Descriptor, 2> ends = socket_ends();
  const tl::Stream first = tl::descriptor_stream(io, ends[0].get());
  first.send("one ");
  loop.run_until(first.close());
  const tl::Stream second = tl::descriptor_stream(io, ends[0].get());
  second.send("two");
  loop.run_until(second.end());
  EXPECT_EQ(read_to_end(ends[1]), "one two");
  ASSERT_EQ(write(ends[1].get(), "reply", 5), 5);
  EXPECT_EQ(loop.run_until(second.read()), "reply");
}

TEST(Children, OneThatIgnoresItsInputDoesNotEndItsParent) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Process child =
      loop.run_until(tl::start_process(io, {"sh", "-c", "exit 3"}, {.input = tl::Stdio::pipe}));
  child.input().write(std::string(200'000, 'x'));
  child.input().end();
  EXPECT_EQ(loop.run_until(child.wait()).code, 3);
  EXPECT_NO_THROW(loop.run());
  EXPECT_EQ(failure_of(loop, child.input().drain()).code(), std::errc::broken_pipe);
}

}  // namespace
