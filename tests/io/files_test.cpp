#include <fcntl.h>

#include "support/fixtures.hpp"

namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  std::string read(const fs::path& path) { return loop.run_until(io.read_file(path)); }
  [[nodiscard]] long entries() const {
    return std::distance(fs::directory_iterator(folder.path()), {});
  }

  TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io{loop};
};

TEST_F(Files, ReadFileGivesEveryByte) {
  std::string bytes(3'000'001, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(loop.random().next()); });
  EXPECT_TRUE(read(folder.file("bytes", bytes)) == bytes);
  EXPECT_EQ(read(folder.file("empty", "")), "");
}

TEST_F(Files, AFileWhoseSizeReadsZeroIsReadWhole) {
  EXPECT_EQ(loop.run_until(io.stat("/proc/self/limits")).size, 0);
  std::string expected;
  std::getline(std::ifstream("/proc/self/limits"), expected, '\0');
  EXPECT_THAT(read("/proc/self/limits"), AllOf(expected, HasSubstr("Max open files")));
}

TEST_F(Files, ErrorsNameTheOperationAndThePath) {
  const std::system_error missing = failure_of(loop, io.read_file("/no/such/file"));
  EXPECT_EQ(missing.code(), std::errc::no_such_file_or_directory);
  EXPECT_THAT(missing.what(), HasSubstr("read_file \"/no/such/file\""));
  EXPECT_THAT(failure_of(loop, io.stat("/no/such")).what(), HasSubstr("stat \"/no/such\""));
  EXPECT_THAT(failure_of(loop, io.write_file("/no/such/file", "")).what(),
              HasSubstr("write_file \"/no/such/file\""));
  EXPECT_EQ(failure_of(loop, io.read_file(folder.path())).code(), std::errc::is_a_directory);
  EXPECT_EQ(failure_of(loop, io.open(folder.path())).code(), std::errc::is_a_directory);
  const std::string with_nul = folder.file("a", "secret").string() + '\0' + ".txt";
  EXPECT_EQ(failure_of(loop, io.read_file(with_nul)).code(), std::errc::invalid_argument);
}

TEST_F(Files, AnEndlessDeviceIsRefusedAtTheLimit) {
  const std::system_error endless = failure_of(loop, io.read_file("/dev/zero"));
  EXPECT_EQ(endless.code(), std::errc::file_too_large);
  EXPECT_THAT(endless.what(), HasSubstr("max_bytes"));

  const auto path = folder.file("four", "1234");
  EXPECT_EQ(loop.run_until(io.read_file(path, {.max_bytes = 4})), "1234");
  EXPECT_EQ(failure_of(loop, io.read_file(path, {.max_bytes = 3})).code(),
            std::errc::file_too_large);
}

TEST_F(Files, RangedReadsFindMarkersBeyondFourGibAndReuseTheirBuffer) {
  const auto path = folder.file("sparse", "");
  constexpr std::uint64_t gib = 1U << 30;
  for (const std::uint64_t offset : {2 * gib + 1, 4 * gib + 1})
    std::fstream(path).seekp(static_cast<std::streamoff>(offset)) << offset;
  const tl::File file = loop.run_until(io.open(path));
  std::string buffer(100, '?');
  const char* memory = buffer.data();
  buffer = loop.run_until(file.read_at(2 * gib + 1, 10, std::move(buffer)));
  EXPECT_EQ(buffer, "2147483649");
  buffer = loop.run_until(file.read_at(4 * gib + 1, 50, std::move(buffer)));
  EXPECT_EQ(buffer, "4294967297");
  EXPECT_EQ(static_cast<const void*>(buffer.data()), memory);
  EXPECT_EQ(loop.run_until(file.read_at(5 * gib, 10)), "");
  EXPECT_EQ(loop.run_until(file.read_at(0, 20'000'000)).size(), 20'000'000);
  EXPECT_EQ(file.info().size, 4 * gib + 11);
  EXPECT_EQ(failure_of(loop, file.read_at(0, 2 * gib)).code(), std::errc::file_too_large);
  EXPECT_EQ(failure_of(loop, io.read_file(path)).code(), std::errc::file_too_large);
}

TEST_F(Files, ChunksOfALargeFileTakeBoundedMemory) {
  const auto path = folder.file("large", "");
  fs::resize_file(path, 50'000'001);
  const std::int64_t before = counters::live_bytes();
  std::size_t total = 0;
  std::int64_t growth = 0;
  loop.run_until(io.read_chunks(path, [&](std::string_view chunk) -> tl::Promise<void> {
    co_await tl::yield();
    total += chunk.size();
    growth = std::max(growth, counters::live_bytes() - before);
  }));
  EXPECT_EQ(total, 50'000'001);
  EXPECT_LT(growth, 1'000'000);
}

TEST_F(Files, ChunksOfAPipeComeAsTheyAreWritten) {
  const auto pipe = folder.pipe("pipe");
  Trace trace;
  std::ofstream writer;
  const auto reading = io.read_chunks(pipe, [&](std::string_view chunk) {
    trace.add(std::string(chunk));
    chunk == "one" ? static_cast<void>(writer << "two" << std::flush) : writer.close();
  });
  writer.open(pipe);
  writer << "one" << std::flush;
  loop.run_until(reading);
  EXPECT_EQ(trace.take(), "one two");
}

TEST_F(Files, WritingFollowsLinksAndKeepsPermissions) {
  const auto path = folder.file("target", "old");
  fs::permissions(path, fs::perms::owner_all);
  fs::create_symlink("target", folder.path() / "link");
  loop.run_until(tl::all(io.write_file(folder.path() / "link", "new"),
                         io.write_file(folder.path() / "fresh", "fresh")));
  EXPECT_EQ(read(path) + read(folder.path() / "fresh"), "newfresh");
  EXPECT_EQ(loop.run_until(io.stat(path)).permissions, fs::perms::owner_all);
  EXPECT_TRUE(fs::is_symlink(folder.path() / "link"));
  EXPECT_EQ(entries(), 3);
}

TEST_F(Files, AWriteThatRunsOutOfRoomLeavesTheOldContent) {
  const auto path = folder.file("target", "old");
  {
    const ResourceLimit little_room(RLIMIT_FSIZE, 1000);
    EXPECT_EQ(failure_of(loop, io.write_file(path, std::string(5000, 'x'))).code(),
              std::errc::file_too_large);
  }
  EXPECT_EQ(read(path), "old");
  EXPECT_EQ(entries(), 1);
  EXPECT_EQ(failure_of(loop, io.write_file("/dev/full", "x")).code(),
            std::errc::no_space_on_device);
}

TEST_F(Files, TenThousandReadsFitTheDefaultDescriptorLimit) {
  const auto path = folder.file("small", "text");
  const ResourceLimit usual(RLIMIT_NOFILE, 1024);
  std::vector<tl::Promise<std::string>> reads(10'000);
  for (auto& each : reads) each = io.read_file(path);
  EXPECT_THAT(loop.run_until(tl::all(reads)), testing::Each("text"));
}

TEST_F(Files, ACancelledReadOfAFileLosesNothing) {
  const tl::File file = loop.run_until(io.open(folder.file("file", "abcd")));
  const std::stop_source source;
  file.read(2, {}, source.get_token()).catch_error([] {});
  std::this_thread::sleep_for(20ms);
  source.request_stop();
  EXPECT_EQ(loop.run_until(file.read(3)), "abc");
  EXPECT_EQ(loop.run_until(file.read(3)), "d");
}

TEST_F(Files, ReadsThatAreOutTogetherFollowEachOtherAndAnUnseenOneTakesNothing) {
  const tl::File file = loop.run_until(io.open(folder.file("file", "abcd")));
  const auto first = file.read(1);
  std::ignore = file.read(1);
  const auto second = file.read(1);
  EXPECT_EQ(loop.run_until(tl::all(first, second, file.read(5))), std::tuple("a", "b", "cd"));
}

TEST_F(Files, ThousandsOfChunkedReadsFitTheDefaultDescriptorLimit) {
  const auto path = folder.file("small", "text");
  const ResourceLimit usual(RLIMIT_NOFILE, 1024);
  std::size_t total = 0;
  for (int count = 0; count < 3000; ++count)
    io.read_chunks(
        path, [&](std::string_view chunk) { return total += chunk.size(), tl::sleep_for(1ms); });
  loop.run();
  EXPECT_EQ(total, 12'000);
}

TEST_F(Files, ChunkedReadsThatWaitForEachOtherAllGetTheirTurn) {
  const auto path = folder.file("small", "text");
  const ResourceLimit few(RLIMIT_NOFILE, 200);
  const tl::Deferred<void> all_begun = tl::with_resolvers();
  int begun = 0;
  for (int count = 0; count < 60; ++count) {
    io.read_chunks(path, [&](std::string_view) {
      if (++begun == 60) all_begun.resolver.resolve();
      return all_begun.promise;
    });
  }
  loop.run();
  EXPECT_EQ(begun, 60);
}

TEST_F(Files, WritingToAnOpenFileByItsDescriptorAppends) {
  const auto path = folder.file("log", "old ");
  const int log = open(path.c_str(), O_WRONLY | O_APPEND);
  loop.run_until(io.write_file("/dev/fd/" + std::to_string(log), "new"));
  close(log);
  EXPECT_EQ(read(path), "old new");
}

TEST(WorkingDirectory, ThatCannotBeReachedByNameStillServesRelativePaths) {
  const TemporaryFolder folder;
  const fs::path inner = folder.path() / "inner";
  fs::create_directory(inner);
  fs::permissions(inner, fs::perms::all);
  const auto restore = on_destruction([&, before = fs::current_path(), user = geteuid()] {
    EXPECT_EQ(seteuid(user), 0);
    fs::permissions(folder.path(), fs::perms::owner_all);
    fs::current_path(before);
  });
  fs::current_path(inner);
  fs::permissions(folder.path(), fs::perms::none);
  if (geteuid() == 0 && seteuid(65'534) != 0) GTEST_SKIP() << "there is no other user";

  tl::Loop loop;
  tl::Io io(loop);
  loop.run_until(io.write_file("old", "text"));
  loop.run_until(io.rename("old", "new"));
  EXPECT_EQ(loop.run_until(io.read_file("new")), "text");
  const tl::AsyncGenerator<tl::DirectoryEntry> entries = io.list(".");
  EXPECT_EQ(loop.run_until(entries.next()).value().name, "new");
}

}  // namespace
