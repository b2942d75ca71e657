// `copy` and `send_file`, on every network and inside the kernel.
#include <sys/syscall.h>

#include "io/each_network.hpp"
#include "support/descriptors.hpp"
#include "support/system_calls.hpp"

namespace {

const std::string& bulk() {
  static const std::string bytes = pattern(12'000'000);
  return bytes;
}

long open_pipes() {
  long count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    count += std::filesystem::read_symlink(entry, gone).native().starts_with("pipe:") ? 1 : 0;
  }
  return count;
}

class Bulk : public EachNetwork {
 protected:
  tl::File file_with(const std::string& bytes, const tl::OpenOptions& options = {}) {
    loop.run_until(files.write_file(path, bytes));
    return loop.run_until(files.open(path, options));
  }

  /// Lets a transfer that nobody reads fill every buffer.
  void stall() { loop.run_until(tl::sleep_for(150ms)); }

  const TemporaryFolder folder;
  tl::FileSystem& files =
      is_simulated ? dynamic_cast<tl::Host&>(network).files() : static_cast<tl::FileSystem&>(io);
  const std::filesystem::path path = is_simulated ? "/file" : folder.path() / "file";
  const long pipes_before = open_pipes();
};

INSTANTIATE_TEST_SUITE_P(, Bulk, testing::Values("Simulated", "Ipv4", "Ipv4UnderNode"),
                         [](const auto& each) { return each.param; });

TEST_P(Bulk, ACopyCarriesEveryByteAndUsesAPipeOnlyMeanwhile) {
  const auto [out, sink] = new_ends();
  near.send("line\n" + bulk()), near.end();
  EXPECT_EQ(loop.run_until(far.read_until("\n")), "line\n");
  const auto copied = tl::copy(far, out);
  std::string received;
  long most_pipes = 0;
  while (received.size() < bulk().size()) {
    received += loop.run_until(sink.read_exactly(500'000));
    most_pipes = std::max(most_pipes, open_pipes());
  }
  EXPECT_EQ(most_pipes > pipes_before, !is_simulated);
  EXPECT_TRUE(received + loop.run_until(read_all(sink)) == bulk());
  EXPECT_EQ(loop.run_until(copied), bulk().size());
  EXPECT_EQ(open_pipes(), pipes_before);
}

TEST_P(Bulk, ACopyStopsAfterItsBytesAndCanLeaveItsTargetOpen) {
  const auto [out, sink] = new_ends();
  const auto received = read_all(sink);
  near.send(bulk()), near.end();
  std::string expected;
  std::size_t done = 0;
  for (const std::size_t size : {0UL, 1UL, 70'000UL, 5'000'001UL}) {
    EXPECT_EQ(loop.run_until(tl::copy(far, out, {.bytes = size, .end = false})), size);
    out.send("|");
    expected += bulk().substr(std::exchange(done, done + size), size) + "|";
  }
  EXPECT_EQ(loop.run_until(tl::copy(far, out, {.bytes = 3})), 3);
  EXPECT_TRUE(loop.run_until(received) == expected + bulk().substr(done, 3));
  EXPECT_TRUE(loop.run_until(read_all(far)) == bulk().substr(done + 3));
}

TEST_P(Bulk, ACopyWhoseSourceEndsTooSoonFailsAndResetsItsTarget) {
  const auto [out, sink] = new_ends();
  near.send("abc"), near.end();
  const std::system_error error = failure_of(loop, tl::copy(far, out, {.bytes = 5}));
  EXPECT_EQ(error.code(), std::errc::no_message_available);
  EXPECT_THAT(error.what(), HasSubstr("ended after 3 of 5 bytes"));
  EXPECT_EQ(failure_of(loop, read_all(sink)).code(), std::errc::connection_reset);
}

TEST_P(Bulk, ACopyThatIsCancelledAgainAndAgainLosesNothing) {
  const auto [out, sink] = new_ends();
  near.send(bulk()), near.end();
  std::string received;
  for (int round = 0; round < 6; ++round) {
    const auto start = [&, to = out] { return tl::copy(far, to, {.end = false}); };
    static_cast<void>(failure_of(loop, tl::with_timeout(start, 20ms)));
    received += loop.run_until(sink.read_exactly(30'000));
  }
  const auto rest = read_all(sink);
  loop.run_until(tl::copy(far, out));
  EXPECT_TRUE(received + loop.run_until(rest) == bulk());
}

TEST_P(Bulk, AResetOfEitherEndOfACopyIsReported) {
  for (const bool source_fails : {true, false}) {
    const auto [source, in] = new_ends();
    const auto [out, sink] = new_ends();
    source.send(bulk());
    const auto copied = tl::settled(tl::copy(in, out));
    loop.run_until(sink.read_exactly(2'000'000));
    (source_fails ? source : sink).reset();
    if (source_fails) {
      EXPECT_EQ(failure_of(loop, read_all(sink)).code(), std::errc::connection_reset);
    }
    EXPECT_EQ(loop.run_until(copied).error(), std::errc::connection_reset);
    source.reset();
  }
}

TEST_P(Bulk, IdleTimeoutsApplyToBothEndsOfACopy) {
  const auto [out, sink] = new_ends();
  const auto received = tl::settled(read_all(sink));
  near.send(bulk());
  far.set_idle_timeout(300ms);
  EXPECT_EQ(failure_of(loop, tl::copy(far, out)).code(), std::errc::timed_out);

  const auto [stuck, deaf] = new_ends();
  near.send(bulk());
  far.set_idle_timeout(0s), stuck.set_idle_timeout(100ms);
  EXPECT_EQ(failure_of(loop, tl::copy(far, stuck)).code(), std::errc::timed_out);
  near.reset();
}

TEST_P(Bulk, FilesKeepTheirPlacesAmongOtherWrites) {
  const tl::File file = file_with(bulk());
  near.send("a");
  const auto whole = tl::send_file(file, near);
  near.send("b"), near.write("c");
  const auto middle = tl::send_file(file, near, {5, 1'100'000});
  const auto none = tl::send_file(file, near, {.offset = 7, .length = 0});
  const auto parts = tl::all(middle, none, tl::send_file(file, near, {bulk().size() - 9}));
  near.send("d");
  near = {};
  EXPECT_TRUE(loop.run_until(read_all(far)) == "a" + bulk() + "bc" + bulk().substr(5, 1'100'000) +
                                                   bulk().substr(bulk().size() - 9) + "d");
  EXPECT_EQ(loop.run_until(whole), bulk().size());
  EXPECT_EQ(loop.run_until(parts), std::tuple(1'100'000, 0, 9));
  EXPECT_EQ(open_pipes(), pipes_before);
}

TEST_P(Bulk, AFileIsSentWithItsOwnChangesButNotWithWhatOthersAppend) {
  const tl::File file = file_with("abc", {.write = true});
  const tl::File reader = loop.run_until(files.open(path));
  file.append("defg"), file.truncate(6), file.write_at(0, "A");
  tl::send_file(file, near), tl::send_file(reader, near), near.end();
  EXPECT_EQ(loop.run_until(read_all(far)), "AbcdefAbc");
}

TEST_P(Bulk, AFileThatShrinksIsAnErrorThatThePeerSeesToo) {
  const tl::File writer = file_with(bulk() + bulk(), {.write = true});
  const auto sent = tl::settled(tl::send_file(loop.run_until(files.open(path)), near));
  const auto later = tl::settled(near.write("later"));
  stall();
  loop.run_until(writer.truncate(20'000'000));
  EXPECT_EQ(failure_of(loop, read_all(far)).code(), std::errc::connection_reset);
  EXPECT_EQ(loop.run_until(sent).error(), std::errc::no_message_available);
  EXPECT_THAT(message_of(loop.run_until(sent).reason),
              HasSubstr("file\": the file ended after 20000000 of 24000000 bytes"));
  EXPECT_EQ(loop.run_until(later).error(), std::errc::connection_aborted);
}

TEST_P(Bulk, ABadRangeIsRefusedAndLeavesTheStreamAlone) {
  const tl::File file = file_with("abc");
  EXPECT_THAT(failure_of(loop, tl::send_file(file, near, {4})).what(), HasSubstr("past its end"));
  EXPECT_EQ(failure_of(loop, tl::send_file(file, near, {1, UINT64_MAX})).code(),
            std::errc::value_too_large);
  tl::send_file(file, near, {3}), tl::send_file(file, near, {1}), near.end();
  EXPECT_EQ(failure_of(loop, tl::send_file(file, near)).code(), std::errc::broken_pipe);
  EXPECT_EQ(loop.run_until(read_all(far)), "bc");
}

TEST_P(Bulk, ACancelledFileIsSentWholeOrNotAtAll) {
  const tl::File file = file_with(bulk());
  std::stop_source stop;
  const auto begun = tl::settled(tl::send_file(file, near, {}, stop.get_token()));
  const auto behind = tl::settled(tl::send_file(file, near, {}, stop.get_token()));
  stall();
  stop.request_stop();
  EXPECT_EQ(loop.run_until(begun).error(), std::errc::operation_canceled);
  EXPECT_EQ(loop.run_until(behind).error(), std::errc::operation_canceled);
  loop.run();
  near.send("!"), near.end();
  EXPECT_TRUE(loop.run_until(read_all(far)) == bulk() + "!");
}

TEST_P(Bulk, WritesGoOnBehindAFileThatIsCancelledDuringItsFirstRead) {
  const tl::File file = file_with("abc");
  std::stop_source stop;
  const auto sent = tl::settled(tl::send_file(file, near, {}, stop.get_token()));
  near.send("after"), near.end();
  loop.post([&] { stop.request_stop(); });
  const std::string received = loop.run_until(read_all(far));
  EXPECT_TRUE(received == "after" || received == "abcafter") << received;
}

TEST_P(Bulk, AFileFailsWhenItsPeerGoesAwayOrStalls) {
  const tl::File file = file_with(bulk());
  far = {};
  EXPECT_TRUE(failure_of(loop, tl::send_file(file, near)).code());
  const auto [out, deaf] = new_ends();
  out.set_idle_timeout(100ms);
  EXPECT_EQ(failure_of(loop, tl::send_file(file, out)).code(), std::errc::timed_out);
  EXPECT_EQ(open_pipes(), pipes_before);
}

TEST_P(Bulk, MoreTransfersThanPipesAllArrive) {
  const std::string bytes = bulk().substr(0, 3'000'000);
  const tl::File file = file_with(bytes);
  std::vector<tl::Stream> sinks;
  while (sinks.size() < 20) {
    const auto [out, sink] = new_ends();
    tl::send_file(file, out);
    sinks.push_back(sink);
  }
  stall();
  EXPECT_LE(open_pipes(), pipes_before + 32);
  tl::send_file(file, near).catch_error([] {});
  for (const tl::Stream& sink : sinks) EXPECT_TRUE(loop.run_until(read_all(sink)) == bytes);
  EXPECT_LE(open_pipes(), pipes_before + 6);
  near.reset();
}

class RealBulk : public testing::Test {
 protected:
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.file("file", bulk());
  std::array<Descriptor, 2> ends = socket_ends();
};

TEST_F(RealBulk, AFileThatIsQueuedWhenTheLoopEndsArrives) {
  for (const bool has_begun : {false, true}) {
    ends = socket_ends();
    std::future<std::string> received = read_later(std::move(ends[0]), 100ms);
    {
      tl::Loop loop;
      tl::Io io(loop);
      const tl::Stream stream = tl::TcpNetwork(io).adopt(ends[1].release());
      tl::send_file(loop.run_until(io.open(path)), stream), stream.send("!");
      if (has_begun) loop.run_for(20ms);
    }
    EXPECT_TRUE(received.get() == bulk() + "!");
  }
}

TEST_F(RealBulk, AFileThatItsPeerNeverTakesIsReportedAtTheEnd) {
  const std::string errors = written_to(STDERR_FILENO, [&] {
    tl::Loop loop;
    tl::Io io(loop);
    tl::send_file(loop.run_until(io.open(path)), tl::TcpNetwork(io).adopt(ends[1].release()));
  });
  EXPECT_THAT(errors, HasSubstr("a part of a file"));
}

TEST_F(RealBulk, AFileGoesToStandardOutputAndAFileWithoutASizeToItsEnd) {
  const std::string output = written_to(STDOUT_FILENO, [&] {
    tl::Loop loop;
    tl::Io io(loop);
    loop.run_until(
        tl::send_file(loop.run_until(io.open("/proc/version")), tl::standard_output(io)));
    tl::send_file(loop.run_until(io.open(path)), tl::standard_output(io));
  });
  EXPECT_TRUE(output == content_of("/proc/version") + bulk());
}

TEST_F(RealBulk, AFileThatIsCutWhileItsLastPagesAreInThePipeIsAnError) {
  tl::Loop loop;
  tl::Io io(loop);
  const auto sent = tl::settled(tl::send_file(
      loop.run_until(io.open(path)), tl::TcpNetwork(io).adopt(ends[1].release()), {0, 900'000}));
  loop.run_until(tl::sleep_for(100ms));
  std::filesystem::resize_file(path, 600'001);
  std::future<std::string> received = read_later(std::move(ends[0]));
  EXPECT_EQ(loop.run_until(sent).error(), std::errc::no_message_available);
  EXPECT_LT(received.get().size(), 900'000);
}

TEST_F(RealBulk, BytesInAPipeMoveWithAStreamThatIsReleased) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork tcp(io);
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const auto [source, in] =
      loop.run_until(tl::all(tcp.connect("127.0.0.1", listener.address().port), listener.accept()));
  const tl::Stream out = tcp.adopt(ends[1].release());
  source.send(bulk()), source.end();
  std::stop_source stop;
  const auto copied = tl::settled(tl::copy(in, out, stop.get_token()));
  loop.run_until(tl::sleep_for(100ms));
  stop.request_stop();
  loop.run_until(copied);
  std::future<std::string> received = read_later(std::move(ends[0]));
  loop.run_until(tl::copy(in, tcp.adopt(out.release())));
  EXPECT_TRUE(received.get() == bulk());
}

TEST_F(RealBulk, UrgentDataDoesNotEndACopy) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork tcp(io);
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const std::jthread writer([socket = dial(listener.address().port)] {
    for (int round = 0; round < 2; ++round) {
      send(socket.get(), bulk().data(), bulk().size(), 0);
      if (round == 0) send(socket.get(), "!", 1, MSG_OOB);
    }
  });
  std::future<std::string> received = read_later(std::move(ends[0]));
  loop.run_until(tl::copy(loop.run_until(listener.accept()), tcp.adopt(ends[1].release())));
  EXPECT_TRUE(received.get() == bulk() + bulk());
}

TEST_F(RealBulk, WithoutSpliceOrSpareDescriptorsBytesAreCopied) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto relay = [&](const std::vector<std::uint32_t>& refused, std::uint32_t error) {
    std::array<Descriptor, 2> first = socket_ends();
    std::future<std::string> received = read_later(std::move(ends[0]));
    tl::Loop loop;
    tl::Io io(loop);
    filter_calls(refused, SECCOMP_RET_ERRNO | error, SECCOMP_RET_ALLOW);
    tl::TcpNetwork tcp(io);
    tl::send_file(loop.run_until(io.open(path)), tcp.adopt(first[0].release()));
    loop.run_until(tl::copy(tcp.adopt(first[1].release()), tcp.adopt(ends[1].release())));
    std::filesystem::remove_all(folder.path());
    _exit(received.get() == bulk() ? 0 : 1);
  };
  EXPECT_EXIT(relay({SYS_splice}, ENOSYS), testing::ExitedWithCode(0), "");
  // A sanitizer makes pipes of its own.
  if (sanitized) return;
  EXPECT_EXIT(relay({SYS_pipe2}, EMFILE), testing::ExitedWithCode(0), "");
}

TEST_F(RealBulk, TheLoopsThreadNeverTouchesTheFile) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::File file = loop.run_until(io.open(path));
  const Descriptor cache(open(path.c_str(), O_RDONLY));
  fdatasync(cache.get());
  posix_fadvise(cache.get(), 0, 0, POSIX_FADV_DONTNEED);
  const auto blocks_read = [](int who) {
    rusage usage{};
    getrusage(who, &usage);
    return usage.ru_inblock;
  };
  const long by_loop = blocks_read(RUSAGE_THREAD);
  const long by_all = blocks_read(RUSAGE_SELF);
  std::future<std::string> received = read_later(std::move(ends[0]));
  loop.run_until(tl::send_file(file, tl::TcpNetwork(io).adopt(ends[1].release())));
  EXPECT_TRUE(received.get() == bulk());
  const long blocks = static_cast<long>(bulk().size() / 512);
  if (blocks_read(RUSAGE_SELF) - by_all < blocks) GTEST_SKIP() << "the file stayed in memory";
  EXPECT_LT(blocks_read(RUSAGE_THREAD) - by_loop, blocks / 10);
}

}  // namespace
