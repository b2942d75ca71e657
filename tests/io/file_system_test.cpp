// One suite for every file system, which keeps the simulated one like the real one.
#include "support/descriptors.hpp"
#include "support/failing_calls.hpp"
#include "support/fixtures.hpp"

namespace {

using std::errc;

class FileSystems : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Interrupted") interruptions.emplace();
    if (is_simulated) loop.run_until(files.make_directory(root, {.parents = true}));
  }

  template <class P>
  auto wait(P promise) {
    return loop.run_until(std::move(promise));
  }
  template <class P>
  std::error_code error_in(P promise) {
    return failure_of(loop, std::move(promise)).code();
  }

  std::set<std::string> names_in(const std::filesystem::path& path) {
    std::set<std::string> names;
    const tl::AsyncGenerator<tl::DirectoryEntry> entries = files.list(path);
    while (const auto entry = wait(entries.next()))
      names.insert(entry->name + (entry->type == std::filesystem::file_type::directory ? "/" : ""));
    return names;
  }

  void limit_size(std::size_t bytes) {
    is_simulated ? host.set_disk({.capacity = bytes})
                 : static_cast<void>(size_limit.emplace(RLIMIT_FSIZE, bytes));
  }
  void fail_next_sync() {
    is_simulated ? host.set_disk({.error_rate = 1}) : failing::fail_next_sync();
  }
  void lift_faults() { size_limit.reset(), host.set_disk({}); }

  TemporaryFolder folder;
  std::optional<failing::Interruptions> interruptions;
  std::optional<ResourceLimit> size_limit;
  const bool is_simulated = GetParam() == "Simulated";
  tl::Loop loop{{.clock = is_simulated ? tl::Clock::simulated : tl::Clock::steady}};
  tl::Io io{loop};
  tl::SimulatedNetwork network{io};
  tl::Host& host = network.add_host("host");
  tl::FileSystem& files = is_simulated ? host.files() : io.files();
  const std::filesystem::path root = folder.path();
  const std::filesystem::path path = root / "file";
};

INSTANTIATE_TEST_SUITE_P(, FileSystems, testing::Values("Real", "Interrupted", "Simulated"),
                         [](const auto& each) { return each.param; });

TEST_P(FileSystems, AReadThatLosesAChoiceLeavesItsBytesToTheNextRead) {
  wait(files.write_file(path, "abcdef"));
  const tl::File file = wait(files.open(path));
  EXPECT_EQ(wait(tl::select(tl::Promise<int>::resolve(1), file.read(2))).index(), 0U);
  EXPECT_EQ(wait(file.read(2)), "ab");
  EXPECT_EQ(wait(tl::race(file.read(2), file.read(2))), "cd");
  EXPECT_EQ(wait(file.read(8)), "ef");
}

TEST_P(FileSystems, AReadThatKeepsLosingStillGetsItsBytesAndSeesALaterChange) {
  wait(files.write_file(path, "abcdef"));
  const tl::File file = wait(files.open(path, {.write = true}));
  const auto poll = [&] {
    return wait(tl::race(file.read(2), tl::Promise<std::string>::resolve("")));
  };
  std::string got;
  for (int round = 0; round < 5000 && (got = poll()).empty(); ++round) wait(tl::sleep_for(1ms));
  EXPECT_EQ(got, "ab");
  EXPECT_EQ(poll(), "");
  file.write_at(2, "CD");
  EXPECT_EQ(wait(file.read(2)), "CD");
}

TEST_P(FileSystems, ChangesKeepTheirOrderAndAReadSeesThem) {
  const tl::File file = wait(files.open(path, {.write = true, .create = true}));
  std::string expected = "aXc";
  file.append("abcdef");
  file.write_at(1, "X");
  file.truncate(3);
  for (int count = 0; count < 3000; ++count) {
    file.append(std::to_string(count));
    expected += std::to_string(count);
  }
  file.append("");
  file.write_at(expected.size() + 2, "!");
  EXPECT_EQ(wait(file.read_at(0, 100'000)), expected + std::string("\0\0!", 3));
  wait(file.sync());
  EXPECT_EQ(wait(files.stat(path)).size, expected.size() + 3);
  EXPECT_EQ(wait(tl::all(std::vector{file.read(2), file.read(2)})),
            (std::vector<std::string>{"aX", "c0"}));
}

TEST_P(FileSystems, AFilesChangesAndAListKeepTheirPlacesOnTheirPaths) {
  const tl::File file = wait(files.open(path, {.append = true, .create = true}));
  for (int round = 0; round < 100; ++round) {
    file.append("old");
    std::ignore = files.open(path, {.truncate = true});
    std::stop_source stop;
    const auto cancelled = tl::settled(file.append("never", stop.get_token()));
    std::ignore = files.stat(path);
    file.append("1"), file.append("2");
    const auto read = files.read_file(path);
    file.append("later");
    stop.request_stop();
    ASSERT_EQ(wait(read), "12");

    files.make_directory(root / "folder");
    ASSERT_THAT(names_in(root / "folder/"), testing::IsEmpty());
    files.remove(root / "folder");
    ASSERT_EQ(error_in(files.list(root / "folder").next()), errc::no_such_file_or_directory);
  }
}

TEST_P(FileSystems, ReadsAfterALostChoiceComeBeforeALaterChange) {
  wait(files.write_file(path, "abcdefghi"));
  const tl::File file = wait(files.open(path, {.write = true}));
  wait(tl::select(tl::Promise<void>::resolve(), file.read(3)));
  const std::array reads{file.read(3), file.read(3)};
  const auto truncated = file.truncate(0);
  EXPECT_THAT(wait(tl::with_timeout(tl::all(reads), 20s)), ElementsAre("abc", "def"));
  wait(truncated);
}

TEST_P(FileSystems, ALoserThatIsAwaitedAgainComesBeforeALaterChange) {
  wait(files.write_file(path, "abcdefghi"));
  const tl::File file = wait(files.open(path, {.write = true}));
  const auto loser = file.read(3);
  wait(tl::select(tl::Promise<void>::resolve(), loser));
  wait(file.append("j"));
  const auto first = loser.then([](std::string bytes) { return bytes; });
  const auto second = file.read(3);
  const auto changed = file.write_at(0, "changed");
  EXPECT_EQ(wait(tl::with_timeout(tl::all(first, second), 20s)), std::tuple("abc", "def"));
  wait(changed);
}

TEST_P(FileSystems, AReadOfARemovedFileOutlivesACloseWhoseWaitIsStopped) {
  wait(files.write_file(path, "hello"));
  const tl::File file = wait(files.open(path));
  wait(files.remove(path));
  const auto read = file.read_at(0, 5);
  const std::stop_source stop;
  const auto closed = tl::settled(file.close(stop.get_token()));
  std::stop_source(stop).request_stop();
  EXPECT_EQ(wait(read), "hello");
  EXPECT_EQ(wait(closed).error(), errc::operation_canceled);
}

TEST_P(FileSystems, CloseMakesTheQueuedChangesAndRefusesLaterCalls) {
  const tl::File file = wait(files.open(path, {.create = true}));
  file.append("one");
  const auto earlier_read = file.read_at(0, 3);
  const auto synced = file.sync();
  file.append("two");
  const auto pending_read = tl::settled(file.read(3));
  const auto closed = file.close();
  EXPECT_EQ(error_in(file.read_at(0, 1)), errc::bad_file_descriptor);
  EXPECT_EQ(error_in(file.sync()), errc::bad_file_descriptor);
  wait(closed);
  EXPECT_TRUE(synced.fulfilled());
  EXPECT_EQ(wait(earlier_read), "one");
  EXPECT_EQ(wait(pending_read).error(), errc::operation_canceled);
  wait(file.close());
  EXPECT_EQ(error_in(file.append("three")), errc::bad_file_descriptor);
  EXPECT_EQ(wait(files.read_file(path)), "onetwo");
}

TEST_P(FileSystems, CloseRejectsOnlyIfAChangeThatItWaitsForFails) {
  const tl::File file = wait(files.open(path, {.create = true}));
  limit_size(2);
  const auto appended = tl::settled(file.append("too long"));
  const std::error_code error = error_in(file.close());
  EXPECT_TRUE(error);
  EXPECT_EQ(wait(appended).error(), error);

  const tl::File second = wait(files.open(path, {.write = true}));
  EXPECT_EQ(error_in(second.append("too long")), error);
  second.append("ok");
  const auto closed = second.close();
  EXPECT_EQ(error_in(second.append("x")), errc::bad_file_descriptor);
  EXPECT_EQ(error_in(closed), std::error_code());
}

TEST_P(FileSystems, CloseLetsAnEarlierSendFileFinishAndRefusesALaterOne) {
  wait(files.write_file(path, pattern(4 << 20), {.durable = false}));
  const tl::File file = wait(files.open(path));
  const tl::Listener listener = host.listen("*", 80);
  const auto [near, far] = wait(tl::all(host.connect("host", 80), listener.accept()));
  const auto received = read_all(far);
  const auto sent = tl::send_file(file, near);
  wait(file.close());
  EXPECT_EQ(error_in(tl::send_file(file, near)), errc::bad_file_descriptor);
  EXPECT_EQ(wait(sent), 4 << 20);
  wait(near.end());
  EXPECT_TRUE(wait(received) == pattern(4 << 20));
}

TEST_P(FileSystems, OpeningFollowsItsOptions) {
  EXPECT_EQ(error_in(files.open(path, {.write = true})), errc::no_such_file_or_directory);
  wait(files.open(path, {.exclusive = true})).append("one");
  loop.run();
  EXPECT_EQ(error_in(files.open(path, {.exclusive = true})), errc::file_exists);
  const tl::File appending = wait(files.open(path, {.append = true}));
  wait(appending.append("two"));
  EXPECT_EQ(error_in(appending.write_at(0, "x")), errc::invalid_argument);
  EXPECT_EQ(error_in(wait(files.open(path)).append("x")), errc::bad_file_descriptor);
  EXPECT_EQ(wait(files.read_file(path)), "onetwo");
  EXPECT_EQ(error_in(files.read_file(path, {.max_bytes = 5})), errc::file_too_large);
  EXPECT_EQ(wait(files.open(path, {.truncate = true})).info().size, 0);
  EXPECT_EQ(error_in(files.open(root, {.write = true})), errc::is_a_directory);
}

TEST_P(FileSystems, AStopTakesBackOnlyAChangeThatHasNotBegun) {
  const tl::File file = wait(files.open(path, {.create = true}));
  std::stop_source stop;
  file.append("a");
  const auto cancelled = file.append("b", stop.get_token());
  file.append("c");
  stop.request_stop();
  EXPECT_EQ(error_in(cancelled), errc::operation_canceled);
  EXPECT_EQ(wait(file.read_at(0, 9)), "ac");
}

TEST_P(FileSystems, OnAFullDiskAnAppendLeavesNoPartAndFailsWhatIsBehindIt) {
  const tl::File file = wait(files.open(path, {.append = true, .create = true}));
  limit_size(1000);
  const auto outcomes = wait(tl::all_settled(std::vector{file.append(std::string(600, 'a')),
                                                         file.append(std::string(600, 'b')),
                                                         file.append("c"), file.sync()}));
  const std::error_code beyond =
      error_in(wait(files.open(path, {.write = true})).write_at(5000, "x"));
  lift_faults();
  EXPECT_THAT(beyond, testing::AnyOf(errc::file_too_large, errc::no_space_on_device));
  EXPECT_EQ(std::ranges::count_if(outcomes, &tl::Settled<void>::fulfilled), 1);
  wait(file.append("d"));
  wait(file.sync());
  EXPECT_EQ(wait(files.read_file(path)), std::string(600, 'a') + "d");
}

TEST_P(FileSystems, AFailedSyncIsNeverFollowedByOneThatSucceeds) {
  const tl::File file = wait(files.open(path, {.create = true}));
  wait(file.append("a"));
  fail_next_sync();
  EXPECT_EQ(error_in(file.sync()), errc::io_error);
  lift_faults();
  wait(file.append("b"));
  EXPECT_EQ(error_in(file.sync()), errc::io_error);
}

TEST_P(FileSystems, FoldersAreMadeListedRenamedAndRemoved) {
  wait(files.make_directory(root / "a"));
  EXPECT_EQ(error_in(files.make_directory(root / "a")), errc::file_exists);
  EXPECT_EQ(error_in(files.make_directory(root / "b" / "c")), errc::no_such_file_or_directory);
  for (int twice = 0; twice < 2; ++twice)
    wait(files.make_directory(root / "b" / "c", {.parents = true}));
  files.write_file(path, "old", {.durable = false});
  files.write_file(root / "next", "new");
  files.rename(root / "next", path);
  EXPECT_EQ(wait(files.read_file(path)), "new");
  wait(files.sync_directory(root));
  EXPECT_THAT(names_in(root), ElementsAre("a/", "b/", "file"));
  EXPECT_EQ(error_in(files.remove(root / "b")), errc::directory_not_empty);
  EXPECT_THAT(error_of([&] { names_in(path); }), HasSubstr("Not a directory"));
  EXPECT_THAT(failure_of(loop, files.rename(root / "none", path)).what(),
              AllOf(HasSubstr("none\" to \""), HasSubstr("No such file")));
  wait(files.rename(root / "b", root / "a"));
  wait(tl::all(files.remove(root / "a" / "c"), files.remove(path)));
  EXPECT_THAT(names_in(root / "a"), IsEmpty());
  EXPECT_EQ(error_in(files.remove(path)), errc::no_such_file_or_directory);
}

TEST_P(FileSystems, ChunksComeInOrder) {
  wait(files.write_file(path, "abcde"));
  Trace trace;
  wait(files.read_chunks(path, [&](std::string_view chunk) { trace.add(std::string(chunk)); },
                         {.chunk_bytes = 2}));
  EXPECT_EQ(trace.take(), "ab cd e");
}

class RealFiles : public testing::Test {
 protected:
  TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io{loop};
};

TEST_F(RealFiles, SyncsThatWaitTogetherShareOneCall) {
  const tl::File file = loop.run_until(io.open(folder.path() / "log", {.create = true}));
  const int before = failing::syncs_so_far();
  for (int count = 0; count < 100; ++count) file.append("record"), std::ignore = file.sync();
  loop.run();
  EXPECT_EQ(failing::syncs_so_far() - before, 1);
}

TEST_F(RealFiles, ALargeFolderIsListedInBoundedMemory) {
  const auto first = folder.file("first", "");
  for (int count = 0; count < 10'000; ++count)
    create_hard_link(first, folder.path() / (std::string(100, 'x') + std::to_string(count)));
  const std::int64_t before = counters::live_bytes();
  const tl::AsyncGenerator<tl::DirectoryEntry> entries = io.list(folder.path());
  std::int64_t most = 0;
  int count = 0;
  for (; loop.run_until(entries.next()); ++count)
    most = std::max(most, counters::live_bytes() - before);
  EXPECT_EQ(count, 10'001);
  EXPECT_LT(most, 700'000);
}

TEST_F(RealFiles, AFailedWriteWhoseHandlerWasCancelledIsReportedOnStandardError) {
  const tl::File full = loop.run_until(io.open("/dev/full", {.append = true}));
  const auto printed = [&](const std::function<tl::Promise<void>()>& write, bool cancels) {
    return written_to(2, [&] {
      tl::Scope scope;
      scope.spawn([&] { write().catch_error([] {}); });
      if (cancels) scope.cancel();
      loop.run();
    });
  };
  const auto append = [&] { return full.append("x"); };
  const auto replace = [&] { return io.write_file("/dev/full", "x"); };
  EXPECT_THAT(printed(append, true), HasSubstr("output was lost: append \"/dev/full\": No space"));
  EXPECT_THAT(printed(replace, true), HasSubstr("output was lost: write_file \"/dev/full\""));
  EXPECT_THAT(printed([&] { return full.write_at(0, "x"); }, true),
              HasSubstr("output was lost: write_at"));
  EXPECT_EQ(printed(append, false), "");
  EXPECT_EQ(printed(replace, false), "");
}

TEST_F(RealFiles, ClosingANamedPipeWithoutAWriteEndsItsReader) {
  const std::filesystem::path fifo = folder.path() / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  const tl::File writer = loop.run_until(io.open(fifo, {.write = true}));
  const auto read = tl::with_timeout(io.read_file(fifo), 20s);
  loop.run_for(200ms);
  loop.run_until(writer.close());
  EXPECT_EQ(loop.run_until(read), "");
}

TEST_F(RealFiles, SyncOfAPipeReportsARefusedChange) {
  const PipeEnds pipe;
  const tl::File file =
      loop.run_until(io.open("/dev/fd/" + std::to_string(pipe.writer.get()), {.write = true}));
  EXPECT_EQ(failure_of(loop, file.truncate(0)).code(), errc::invalid_seek);
  EXPECT_EQ(failure_of(loop, file.sync()).code(), errc::invalid_seek);
  EXPECT_EQ(failure_of(loop, file.sync()).code(), std::error_code());
}

TEST_F(RealFiles, AFullDeviceAndTheDescriptorLimitAreErrors) {
  EXPECT_EQ(
      failure_of(loop, loop.run_until(io.open("/dev/full", {.append = true})).append("x")).code(),
      errc::no_space_on_device);
  const tl::AsyncGenerator<tl::DirectoryEntry> entries = io.list(folder.path());
  if (sanitized) return;            // UndefinedBehaviorSanitizer needs descriptors of its own.
  const Descriptor lowest(dup(2));  // Now descriptors 0 to 3 are all in use.
  const ResourceLimit none(RLIMIT_NOFILE, 4);
  EXPECT_EQ(failure_of(loop, io.open(folder.path() / "new", {.create = true})).code(),
            errc::too_many_files_open);
  EXPECT_EQ(failure_of(loop, entries.next()).code(), errc::too_many_files_open);
  EXPECT_EQ(failure_of(loop, io.sync_directory(folder.path())).code(), errc::too_many_files_open);
  EXPECT_EQ(failure_of(loop, tl::start_process(io, {"/bin/true"})).code(),
            errc::too_many_files_open);
  EXPECT_THAT(error_of([&] { tl::Signals(io, {SIGUSR1}); }), HasSubstr("Too many open files"));
  EXPECT_THAT(error_of([&] { tl::standard_output(io); }), HasSubstr("standard output"));
}

TEST_F(RealFiles, BlockingCallsRunTogetherAndHoldUpNoCpuJob) {
  std::latch together(9);
  std::vector<tl::Promise<int>> calls(8);
  for (auto& call : calls) call = io.blocking([&] { return together.arrive_and_wait(), 1; });
  io.offload([&] { together.count_down(); });
  EXPECT_THAT(loop.run_until(tl::all(calls)), testing::Each(1));
}

}  // namespace
