// What becomes of accepted output when an Io, a loop or the process ends.
#include <sys/wait.h>

#include "support/descriptors.hpp"

namespace {

const std::string megabyte(1 << 20, 'x');

TEST(Teardown, StandardOutputWaitsForAReaderThatPausesLongerThanASocketMay) {
  const auto print = [] {
    tl::Loop loop;
    tl::Io io(loop);
    tl::standard_output(io).send(megabyte);
  };
  EXPECT_EQ(written_to(STDOUT_FILENO, print, 2500ms).size(), megabyte.size());
}

TEST(Teardown, ExitFromACallbackFinishesStandardOutputAndSocketsTogether) {
  PipeEnds pipe;
  std::array<Descriptor, 2> ends = socket_ends();
  Descriptor& ours = ends[0];
  const Descriptor& theirs = ends[1];
  const pid_t child = fork();
  if (child == 0) {
    dup2(pipe.writer.get(), STDOUT_FILENO);
    static tl::Loop loop;
    static tl::Io io(loop);
    static const tl::Stream stream = tl::TcpNetwork(io).adopt(ours.release());
    loop.post([] {
      tl::standard_output(io).send(megabyte);
      stream.send(megabyte);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    });
    loop.run();
  }
  pipe.writer = {};
  ours = {};
  // Neither is read until the other has been.
  std::string first(megabyte.size() / 2, '\0');
  EXPECT_EQ(recv(theirs.get(), first.data(), first.size(), MSG_WAITALL), std::ssize(first));
  std::future<std::string> printed = read_later(std::move(pipe.reader));
  EXPECT_EQ(read_to_end(theirs).size(), megabyte.size() / 2);
  EXPECT_EQ(printed.get().size(), megabyte.size());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Teardown, AReplyReachesAPeerThatSendsItsWholeRequestFirst) {
  const std::string reply(16 << 20, 'r');
  std::future<std::string> got;
  {
    tl::Loop loop;
    tl::Io io(loop);
    const tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", 0);
    got = std::async(std::launch::async, [peer = dial(listener.address().port), &reply] {
      EXPECT_EQ(send(peer.get(), reply.data(), reply.size(), MSG_NOSIGNAL), std::ssize(reply));
      return read_to_end(peer);
    });
    loop.run_until(listener.accept()).send(reply);
  }
  EXPECT_TRUE(got.get() == reply);
}

TEST(Teardown, AChildGetsAllItsInputThoughNobodyReadsItsOutput) {
  const TemporaryFolder folder;
  for (const bool is_dropped_first : {false, true}) {
    std::optional<tl::Process> child;
    {
      tl::Loop loop;
      tl::Io io(loop);
      const tl::ProcessOptions options{.input = tl::Stdio::pipe, .output = tl::Stdio::pipe};
      child = loop.run_until(tl::start_process(io, {"tee", folder.path() / "copy"}, options));
      child->input().send(megabyte);
      if (is_dropped_first) child.reset();
    }
    EXPECT_EQ(content_of(folder.path() / "copy").size(), megabyte.size());
  }
}

TEST(Teardown, ABorrowedSocketsPeerMayEchoWhatItIsSent) {
  std::array<Descriptor, 2> ends = socket_ends();
  std::future<std::size_t> echoed = std::async(std::launch::async, [peer = std::move(ends[1])] {
    std::array<char, 4096> room{};
    std::size_t total = 0;
    for (ssize_t count = 0; (count = read(peer.get(), room.data(), room.size())) > 0;
         total += static_cast<std::size_t>(count))
      send(peer.get(), room.data(), static_cast<std::size_t>(count), MSG_NOSIGNAL);
    return total;
  });
  {
    tl::Loop loop;
    tl::Io io(loop);
    tl::descriptor_stream(io, ends[0].get()).send(megabyte);
  }
  shutdown(ends[0].get(), SHUT_RDWR);
  EXPECT_EQ(echoed.get(), megabyte.size());
}

TEST(Teardown, AWriteWhoseTokenWasStoppedIsNotWaitedFor) {
  const PipeEnds unread;
  const Redirection output(STDOUT_FILENO, unread.writer.get());
  tl::Loop loop;
  tl::Io io(loop);
  const std::stop_source stop;
  const auto written = tl::standard_output(io).write(megabyte, stop.get_token());
  stop.request_stop();
  EXPECT_EQ(failure_of(loop, written).code(), std::errc::operation_canceled);
}

TEST(Teardown, BytesThatAUsersTransportDoesNotTakeAreReported) {
  struct Full final : tl::Transport {
    tl::Transfer receive(std::span<char>) override { return {.error = EAGAIN}; }
    tl::Transfer send(std::span<const std::string_view>) override { return {.error = EAGAIN}; }
    int end() override { return 0; }
  };
  const auto drop = [] {
    const tl::Loop loop;
    tl::Stream(std::make_unique<Full>()).send("four");
  };
  EXPECT_THAT(written_to(STDERR_FILENO, drop), HasSubstr("4 bytes unsent"));
}

TEST(Teardown, StalledPeersAreWaitedForTogetherAndOneLineTellsOfThem) {
  std::vector<Descriptor> peers;
  const auto start = std::chrono::steady_clock::now();
  const std::string errors = written_to(STDERR_FILENO, [&] {
    tl::Loop loop;
    tl::Io io(loop);
    for (int count = 0; count < 40; ++count) {
      auto [ours, theirs] = socket_ends();
      tl::TcpNetwork(io).adopt(ours.release()).send(megabyte);
      peers.push_back(std::move(theirs));
    }
  });
  EXPECT_LT(std::chrono::steady_clock::now() - start, 40s);  // One after another takes 80 s.
  EXPECT_THAT(errors,
              testing::MatchesRegex(
                  "tickloop: output was lost: write to [^\n]* bytes unsent[^\n]*and 39 more.\n"));
}

TEST(Teardown, TheGraceLimitsTheWaitForStandardOutput) {
  const PipeEnds unread;
  const std::string errors = written_to(STDERR_FILENO, [&] {
    const Redirection output(STDOUT_FILENO, unread.writer.get());
    tl::Loop loop;
    tl::Io io(loop, {.grace = 50ms});
    tl::standard_output(io).send(megabyte);
  });
  EXPECT_THAT(errors, HasSubstr("write to standard output (983040 bytes unsent)"));
}

TEST(Teardown, CtrlCEndsAProgramThatWaitsForItsReader) {
  const auto print = [] {
    const PipeEnds unread;
    dup2(unread.writer.get(), STDOUT_FILENO);
    tl::Loop loop;
    std::optional<tl::Io> io(std::in_place, loop);
    const tl::Signals signals(*io, {SIGINT});
    tl::standard_output(*io).send(megabyte);
    const std::jthread user([] {
      for (; true; std::this_thread::sleep_for(10ms)) kill(getpid(), SIGINT);
    });
    io.reset();
  };
  EXPECT_EXIT(print(), testing::KilledBySignal(SIGINT), "");
}

TEST(Teardown, AFailureThatNoPromiseCanReportIsOneLineOnStandardError) {
  const TemporaryFolder folder;
  const auto errors_of = [](const std::function<void(tl::Loop&, tl::Io&)>& work) {
    return written_to(STDERR_FILENO, [&] {
      const Descriptor full(open("/dev/full", O_WRONLY | O_CLOEXEC));
      const Redirection output(STDOUT_FILENO, full.get());
      tl::Loop loop;
      tl::Io io(loop);
      work(loop, io);
    });
  };
  const auto one_line = [](const std::string& cause) {
    return testing::MatchesRegex("tickloop: output was lost: [^\n]*" + cause + "[^\n]*\n");
  };
  EXPECT_THAT(
      errors_of([&](tl::Loop&, tl::Io& io) { io.write_file(folder.path() / "no/file", "x"); }),
      one_line("No such file"));
  EXPECT_THAT(errors_of([](tl::Loop&, tl::Io& io) { io.write_file("", "x"); }),
              one_line("No such file"));
  EXPECT_THAT(errors_of([](tl::Loop& loop, tl::Io& io) {
                loop.run_until(io.open("/dev/full", {.append = true})).append("x");
              }),
              one_line("No space"));
  EXPECT_THAT(errors_of([](tl::Loop& loop, tl::Io& io) {
                loop.run_until(io.open("/dev/null")).append("x");
              }),
              one_line("opened for reading"));
  EXPECT_THAT(errors_of([](tl::Loop&, tl::Io& io) { tl::standard_output(io).send("x"); }),
              one_line("No space"));
  EXPECT_THAT(errors_of([](tl::Loop& loop, tl::Io& io) {
                tl::standard_output(io).send("x");
                tl::standard_output(io).close();
                loop.run();
              }),
              one_line("No space"));
  EXPECT_EQ(errors_of([](tl::Loop& loop, tl::Io& io) {
              tl::standard_output(io).send("x");
              static_cast<void>(failure_of(loop, tl::standard_output(io).close()));
              static_cast<void>(failure_of(loop, io.write_file("", "x")));
            }),
            "");
}

TEST(Teardown, EveryWriteToOneNamedPipeIsFinishedInOrder) {
  const TemporaryFolder folder;
  const auto path = folder.pipe("pipe");
  Descriptor reader(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  Descriptor keeps_it_open(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  fcntl(reader.get(), F_SETFL, 0);
  std::future<std::string> got = read_later(std::move(reader), 100ms);
  {
    tl::Loop loop;
    tl::Io io(loop);
    for (const char letter : {'a', 'b', 'c'}) io.write_file(path, std::string(200'000, letter));
  }
  keeps_it_open = {};
  EXPECT_TRUE(got.get() ==
              std::string(200'000, 'a') + std::string(200'000, 'b') + std::string(200'000, 'c'));
}

TEST(Teardown, AChangeBehindUnfinishedReadsIsStillMade) {
  const TemporaryFolder folder;
  const auto path = folder.file("file", megabyte);
  {
    tl::Loop loop;
    tl::Io io(loop);
    const tl::File file = loop.run_until(io.open(path, {.write = true}));
    const std::array reads{tl::settled(file.read(1)), tl::settled(file.read(1))};
    const auto chunks = tl::settled(io.read_chunks(path, [](std::string_view) {}));
    file.truncate(1);
  }
  EXPECT_EQ(content_of(path), "x");
}

TEST(Teardown, ALineIsWrittenBeforeAnExceptionLeavesRun) {
  const PipeEnds pipe;
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Stream log = tl::descriptor_stream(io, pipe.writer.get());
  loop.post([&] {
    log.send("clue");
    throw std::runtime_error("a bug");
  });
  EXPECT_THROW(loop.run(), std::runtime_error);
  EXPECT_EQ(log.queued_bytes(), 0);
}

TEST(Teardown, WorkThatCatchesEveryCancellationIsReportedAsItIsDestroyed) {
  const std::string errors = written_to(STDERR_FILENO, [] {
    tl::Loop loop(simulated());
    const auto stubborn = []() -> tl::Promise<void> {
      while (true) co_await tl::settled(tl::sleep_for(1s));
    };
    static_cast<void>(failure_of(loop, tl::with_timeout(stubborn, 1ms)));
  });
  EXPECT_THAT(errors,
              AllOf(HasSubstr("after 1,000 cancellations"), HasSubstr("teardown_test.cpp")));
}

TEST(Teardown, AHandleThatAnotherThreadDestroysAbortsWhenThatThreadEnds) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto misuse = [] {
    tl::Loop loop;
    std::thread([channel = tl::Channel<int>(1)]() mutable {
      const auto last = std::move(channel);
    }).join();
  };
  EXPECT_DEATH(misuse(), "a Channel was destroyed on a thread other than its loop's");
}

// Both wait for the same 30 s of real time.
TEST(GivingUp, AChildsPipeIsClosedAndASocketThatTheSystemHasIsNotReset) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", 0);
  const Descriptor paused = dial(listener.address().port);
  const tl::Stream stream = loop.run_until(listener.accept());
  listener.close();
  loop.run_until(stream.write(megabyte));
  loop.run_until(stream.close());
  const tl::Process child =
      loop.run_until(tl::start_process(io, {"sleep", "200"}, {.input = tl::Stdio::pipe}));
  child.input().send(megabyte);
  EXPECT_EQ(failure_of(loop, child.input().close()).code(), std::errc::timed_out);
  loop.run();
  child.kill();
  EXPECT_TRUE(read_to_end(paused) == megabyte);
}

}  // namespace
