// The order of the calls on one path, on a real disk and on a simulated one, and what a simulated
// crash leaves.
#include <set>
#include <thread>

#include "support/fixtures.hpp"

namespace {

class PathOrder : public testing::TestWithParam<std::string> {
 protected:
  PathOrder() { loop.run_until(files.write_file(path, content, {.durable = false})); }

  tl::File open(tl::OpenOptions options = {.write = true}) {
    return loop.run_until(files.open(path, options));
  }
  /// Its handler takes a moment.
  tl::Promise<void> read_slowly() {
    return files.read_chunks(path, [this](std::string_view chunk) {
      chunks += chunk;
      return tl::sleep_for(1ms);
    });
  }

  const bool is_real = GetParam() == "Real";
  const TemporaryFolder folder;
  tl::Loop loop{{.clock = is_real ? tl::Clock::steady : tl::Clock::simulated}};
  tl::Io io{loop};
  tl::SimulatedNetwork network{io};
  tl::FileSystem& files = is_real ? io.files() : network.add_host("host").files();
  const std::filesystem::path path = is_real ? folder.path() / "file" : "file";
  const std::filesystem::path other = path.native() + ".other";
  const std::string content = std::string(1 << 20, 'x');
  std::string chunks;
};

INSTANTIATE_TEST_SUITE_P(, PathOrder, testing::Values("Real", "Simulated"),
                         [](const auto& each) { return each.param; });

TEST_P(PathOrder, ReadsSeeNoLaterChangeAndEveryEarlierOneOfAnyFile) {
  const tl::File reader = open({});
  const tl::File writer = open();
  writer.write_at(0, "a");
  const std::vector reads{reader.read_at(0, content.size()), reader.read(500'000),
                          reader.read(500'000), reader.read(500'000)};
  loop.run_until(writer.truncate(0));
  const std::vector<std::string> got = loop.run_until(tl::all(reads));
  EXPECT_TRUE(got[0] == "a" + content.substr(1));
  EXPECT_TRUE(got[1] + got[2] + got[3] == got[0]);
}

TEST_P(PathOrder, ARenameWaitsForAnEarlierSync) {
  const tl::File file = open();
  const auto synced = file.sync();
  loop.run_until(files.rename(path, other));
  EXPECT_TRUE(synced.fulfilled());
}

TEST_P(PathOrder, ARenameFromOrToAnEmptyPathFindsNoFile) {
  EXPECT_EQ(failure_of(loop, files.rename("", other)).code(), std::errc::no_such_file_or_directory);
  EXPECT_EQ(failure_of(loop, files.rename(path, "")).code(), std::errc::no_such_file_or_directory);
}

TEST_P(PathOrder, ASyncRunsOnceBehindOneThatAnotherThreadHasStopped) {
  const tl::File file = open();
  std::stop_source stop_sync;
  std::stop_source stop_stat;
  const auto stopped = tl::settled(file.sync(stop_sync.get_token()));
  // The `stat` gives each sync a turn of its own.
  const auto between = tl::settled(files.stat(path, stop_stat.get_token()));
  const auto synced = file.sync();
  stop_stat.request_stop();
  std::thread([&] { stop_sync.request_stop(); }).join();
  loop.run_until(synced);
  EXPECT_EQ(loop.run_until(stopped).error(), std::errc::operation_canceled);
  loop.run_until(file.close());
}

TEST_P(PathOrder, AChunkedReadSeesNoLaterChangeAndHoldsUpOnlyAnOverwrite) {
  const tl::File file = open();
  const auto read = read_slowly();
  loop.run_until(file.append("later"));
  EXPECT_TRUE(is_real || !read.settled());
  loop.run_until(
      tl::all(read, file.write_at(content.size() - 1, "y"), files.open(path, {.truncate = true})));
  EXPECT_TRUE(chunks == content);
}

TEST_P(PathOrder, TheHandlerOfAChunkedReadMayOverwriteItsOwnFile) {
  const tl::File file = open();
  for (const bool at_once : {true, false}) {
    std::uint64_t offset = 0;
    loop.run_until(files.read_chunks(path, [&](std::string_view chunk) -> tl::Promise<void> {
      if (!at_once) co_await tl::yield();
      co_await file.write_at(offset, std::string(chunk.size(), static_cast<char>(chunk[0] + 1)));
      offset += chunk.size();
    }));
  }
  EXPECT_TRUE(loop.run_until(files.read_file(path)) == std::string(content.size(), 'z'));
}

TEST_P(PathOrder, AChangeToAFileThatWasReplacedFailsButNotToOneThatWasMovedOrRemoved) {
  const tl::File replaced = open();
  files.write_file(path, "new");
  const std::system_error error = failure_of(loop, replaced.append("lost"));
  EXPECT_EQ(error.code().value(), ESTALE);
  EXPECT_THAT(error.what(), HasSubstr("replaced since it was opened"));
  EXPECT_EQ(failure_of(loop, replaced.sync()).code().value(), ESTALE);

  const tl::File rotated = open();
  loop.run_until(files.rename(path, other));
  loop.run_until(files.write_file(path, "newer"));
  loop.run_until(rotated.append("er"));
  EXPECT_EQ(loop.run_until(files.read_file(other)), "newer");
  const tl::File removed = open();
  loop.run_until(files.remove(path));
  loop.run_until(removed.append("!"));
  loop.run_until(files.write_file(path, ""));
  loop.run_until(files.rename(path, other));
  EXPECT_EQ(failure_of(loop, rotated.append("lost")).code().value(), ESTALE);
}

TEST_P(PathOrder, AReadAfterOneThatLostAChoiceSeesAnotherFilesChange) {
  loop.run_until(files.write_file(path, "old"));
  const tl::File reader = open();
  const tl::File writer = open();
  loop.run_until(tl::select(reader.read(3), tl::Promise<void>::resolve()));
  loop.run_until(writer.write_at(0, "new"));
  EXPECT_EQ(loop.run_until(reader.read(3)), "new");
}

TEST(HardLinks, OnlyAFileThatWasOpenedByTheReplacedOneFails) {
  const TemporaryFolder folder;
  const auto path = folder.file("file", "");
  create_hard_link(path, folder.path() / "backup");
  tl::Loop loop;
  tl::Io io(loop);
  const tl::File replaced = loop.run_until(io.open(path, {.append = true}));
  const tl::File kept = loop.run_until(io.open(folder.path() / "backup", {.append = true}));
  loop.run_until(io.write_file(path, "new"));
  EXPECT_EQ(failure_of(loop, replaced.append("lost")).code().value(), ESTALE);
  loop.run_until(kept.append("kept"));
}

TEST(SimulatedDisk, ACrashLosesNoRotatedLogAndBringsBackNoFileWhoseRemovalWasSynced) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    tl::Loop loop({.clock = tl::Clock::simulated, .seed = seed});
    tl::Io io(loop);
    tl::SimulatedNetwork network(io);
    tl::Host& host = network.add_host("a");
    tl::FileSystem& files = host.files();
    loop.run_until(files.write_file("first", "synced"));
    loop.run_until(files.rename("first", "gone"));
    loop.run_until(files.write_file("gone", "", {.durable = false}));
    loop.run_until(files.remove("gone"));
    loop.run_until(files.write_file("log", "synced"));
    loop.run_until(files.rename("log", "log.1"));
    loop.run_until(files.open("log", {.create = true}));
    host.restart();
    EXPECT_EQ(failure_of(loop, files.stat("gone")).code(), std::errc::no_such_file_or_directory);
    EXPECT_EQ(loop.run_until(tl::any(files.read_file("log.1"), tl::sleep_for(1s).then([&] {
      return files.read_file("log");
    }))),
              "synced");
  }
}

TEST_P(PathOrder, ShortAppendsCountOnlyTheirBytes) {
  const tl::File file = open({.truncate = true});
  const std::size_t count = sanitized ? 20'000 : 1'500'000;
  for (std::size_t line = 0; line < count; ++line) file.append("x");
  loop.run_until(file.sync());
  EXPECT_EQ(loop.run_until(files.stat(path)).size, count);
}

TEST(NamedPipes, AWriteWaitsForItsReaderAndCanBeStopped) {
  const TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io(loop);
  const auto path = folder.pipe("pipe");
  const auto write = [&](const std::stop_token& stop) {
    return io.write_file(path, "never", stop);
  };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(write, 20ms)).code(), std::errc::timed_out);
  for (const std::string bytes : {"job", ""}) {
    const auto written = io.write_file(path, bytes);
    loop.run_until(tl::sleep_for(20ms));
    EXPECT_FALSE(written.settled());
    EXPECT_EQ(loop.run_until(io.read_file(path)), bytes);
    loop.run_until(written);
  }
  const auto appended = loop.run_until(io.open(path, {.append = true})).append("line");
  EXPECT_EQ(loop.run_until(io.read_file(path)), "line");
  loop.run_until(appended);
}

TEST(Scripts, OneThatHasJustBeenWrittenStartsWhileOthersAreStarting) {
  const TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io(loop);
  const auto write_and_run = [&](std::filesystem::path path) -> tl::Promise<void> {
    // Through a shell, which does not try again.
    const std::vector<std::string> command{"sh", "-c", path};
    const tl::WriteOptions quick{.durable = false};
    permissions(path, std::filesystem::perms::owner_all);
    for (int round = 0; round < 25; ++round) {
      co_await io.write_file(path, "#!/bin/true\n", quick);
      const tl::Process child = co_await tl::start_process(io, command);
      const tl::ExitStatus status = co_await child.wait();
      EXPECT_TRUE(status.success());
    }
  };
  std::vector<tl::Promise<void>> workers;
  for (const char* name : {"a", "b", "c", "d", "e", "f"})
    workers.push_back(write_and_run(folder.file(name, "")));
  loop.run_until(tl::all(workers));
}

TEST(SimulatedDisk, ACrashDuringAnOperationLeavesAllThatARealOneCan) {
  std::set<std::string> outcomes;
  tl::for_each_seed({.count = 200}, [&](tl::Loop& loop) {
    tl::Io io(loop);
    tl::SimulatedNetwork network(io);
    tl::Host& host = network.add_host("host");
    tl::FileSystem& files = host.files();
    loop.run_until(tl::all(files.write_file("state", "old"), files.write_file("doomed", "")));
    const auto cut_short =
        tl::all_settled(files.write_file("state", "new"), files.remove("doomed"));
    host.restart();
    outcomes.insert(loop.run_until(files.read_file("state")));
    if (failure_of(loop, files.stat("doomed")).code()) outcomes.insert("removed");
    const auto entries = files.list(".");
    while (const auto entry = loop.run_until(entries.next()))
      outcomes.insert(entry->name.substr(0, 9));
  });
  EXPECT_THAT(outcomes, ElementsAre(".tickloop", "doomed", "new", "old", "removed", "state"));
}

TEST(SimulatedDisk, AFileWithoutANameTakesNoRoomOnceItIsClosedAndASyncedRemovalLasts) {
  tl::for_each_seed({.count = 20}, [](tl::Loop& loop) {
    tl::Io io(loop);
    tl::SimulatedNetwork network(io);
    tl::Host& host = network.add_host("host");
    tl::FileSystem& files = host.files();
    host.set_disk({.capacity = 2500});
    const std::string bytes(1000, 'x');
    loop.run_until(files.write_file("file", bytes));
    for (int round = 0; round < 20; ++round)
      loop.run_until(files.write_file("file", bytes, {.durable = false}));
    tl::File held = loop.run_until(files.open("file"));
    loop.run_until(files.remove("file"));
    EXPECT_EQ(failure_of(loop, files.write_file("other", bytes + bytes)).code(),
              std::errc::no_space_on_device);
    held = {};
    loop.run_until(files.write_file("other", bytes + bytes));
    host.restart();
    EXPECT_EQ(failure_of(loop, files.stat("file")).code(), std::errc::no_such_file_or_directory);
  });
}

}  // namespace
