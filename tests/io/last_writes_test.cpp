// Writes that are still out when the program ends.
#include <fcntl.h>

#include <csignal>

#include "support/fixtures.hpp"

namespace {

namespace fs = std::filesystem;

std::string numbered_lines(int count) {
  std::string lines;
  for (int line = 0; line < count; ++line) lines += std::to_string(line) + '\n';
  return lines;
}

/// More than one batch of them.
constexpr int line_count = 10'000;

void append_lines(const tl::File& file) {
  for (int line = 0; line < line_count; ++line) file.append(std::to_string(line) + '\n');
}

void start_writes(tl::Io& io, const tl::File& log, const fs::path& folder) {
  append_lines(log);
  std::ignore = log.sync();
  io.rename(folder / "log", folder / "old");
  log.append("last\n");
  for (int version = 0; version < 50; ++version) {
    io.read_file(folder / "state").catch_error([] { return std::string(); });
    io.write_file(folder / "state", std::to_string(version), {.durable = false});
  }
  io.make_directory(folder / "made");
}

void expect_written(const fs::path& folder) {
  EXPECT_TRUE(content_of(folder / "old") == numbered_lines(line_count) + "last\n");
  EXPECT_EQ(content_of(folder / "state"), "49");
  EXPECT_TRUE(fs::is_directory(folder / "made"));
}

TEST(LastWrites, AreFinishedWhicheverOfLoopAndIoGoesFirst) {
  for (const tl::Clock clock : {tl::Clock::steady, tl::Clock::simulated}) {
    for (int variant = 0; variant < 8; ++variant) {
      const TemporaryFolder folder;
      std::optional<tl::Loop> loop(std::in_place, tl::LoopOptions{.clock = clock});
      std::optional<tl::Io> io(std::in_place, *loop);
      start_writes(
          *io, loop->run_until(io->open(folder.path() / "log", {.append = true, .create = true})),
          folder.path());
      for (int step = 0; step < variant / 2 * 3; ++step) loop->run_once();
      variant % 2 == 0 ? io.reset() : loop.reset();
      expect_written(folder.path());
    }
  }
}

TEST(LastWrites, OfTwoFilesOnOnePathTakeTurns) {
  const TemporaryFolder folder;
  const fs::path path = folder.file("log", "");
  {
    tl::Loop loop;
    tl::Io io(loop);
    const std::array files{loop.run_until(io.open(path, {.append = true})),
                           loop.run_until(io.open(path, {.append = true}))};
    for (std::size_t line = 0; line < 20; ++line)
      files.at(line % 2).append(std::to_string(line) + '\n');
  }
  EXPECT_EQ(content_of(path), numbered_lines(20));
}

TEST(LastWrites, SettleAsTheyEndedIfTheLoopRunsOn) {
  const TemporaryFolder folder;
  tl::Loop loop;
  std::optional<tl::Io> io(std::in_place, loop);
  const tl::File log = loop.run_until(io->open(folder.file("log", ""), {.append = true}));
  bool heard = false;
  const auto appended = log.append("line").then([&] { heard = true; });
  const auto read = tl::settled(log.read_at(0, 4));
  const auto misplaced = io->write_file(folder.path() / "no" / "file", "text");
  io.reset();
  EXPECT_FALSE(heard);
  EXPECT_THAT([&] { loop.run_until(misplaced); },
              testing::ThrowsMessage<std::system_error>(HasSubstr("No such file")));
  loop.run_until(appended);
  EXPECT_TRUE(heard);
  EXPECT_THAT(message_of(loop.run_until(read).reason), HasSubstr("canceled"));
}

TEST(LastWrites, AreDroppedByAStopOrADiscardingShutdown) {
  for (const bool by_stop : {false, true}) {
    const TemporaryFolder folder;
    {
      tl::Loop loop;
      tl::Io io(loop);
      std::stop_source source;
      loop.run_until(io.open(folder.file("log", "old"), {.append = true}))
          .append("new", source.get_token());
      io.write_file(folder.path() / "log", "other", source.get_token());
      if (by_stop) {
        std::jthread([&] { source.request_stop(); });
      } else {
        loop.shutdown({.mode = tl::ShutdownMode::discard});
      }
    }
    EXPECT_EQ(content_of(folder.path() / "log"), "old");
  }
}

TEST(LastWrites, OneThatHangsIsGivenUpAfterTheGraceAndCostsNoOther) {
  const TemporaryFolder folder;
  const fs::path held = folder.file("held", "old");
  // Nobody can open the file for writing while this lease lasts.
  const auto old_handler = std::signal(SIGIO, SIG_IGN);
  const int lease = open(held.c_str(), O_RDONLY);
  if (fcntl(lease, F_SETLEASE, F_RDLCK) != 0) GTEST_SKIP() << "no leases here";
  {
    tl::Loop loop;
    tl::Io io(loop, {.grace = 2s});
    const tl::File log = loop.run_until(io.open(folder.file("log", ""), {.append = true}));
    io.write_file(folder.path() / "other", "first", {.durable = false});
    io.write_file(folder.path() / "other", "new", {.durable = false});
    std::ignore = io.open(held, {.truncate = true});
    io.write_file(held, "new");
    log.append("line");
  }
  EXPECT_EQ(content_of(folder.path() / "log"), "line");
  EXPECT_EQ(content_of(folder.path() / "other"), "new");
  EXPECT_EQ(content_of(held), "old");
  close(lease);
  static_cast<void>(std::signal(SIGIO, old_handler));
}

TEST(LastWritesDeathTest, ReachAPipeOnceThoughAChildExitsToo) {
  const TemporaryFolder folder;
  const std::array pipes{folder.pipe("appended"), folder.pipe("written")};
  const std::array readers{open(pipes[0].c_str(), O_RDONLY | O_NONBLOCK),
                           open(pipes[1].c_str(), O_RDONLY | O_NONBLOCK)};
  {
    tl::Loop loop;
    tl::Io io(loop);
    append_lines(loop.run_until(io.open(pipes[0], {.append = true})));
#ifndef TICKLOOP_SANITIZED
    EXPECT_EXIT(std::exit(0), testing::ExitedWithCode(0), "");  // NOLINT(concurrency-mt-unsafe)
#endif
    io.write_file(pipes[1], numbered_lines(line_count));
  }
  for (const int reader : readers) {
    std::string got(1 << 16, '\0');
    got.resize(
        static_cast<std::size_t>(std::max<ssize_t>(read(reader, got.data(), got.size()), 0)));
    EXPECT_TRUE(got == numbered_lines(line_count)) << got.size();
    close(reader);
  }
}

#ifndef TICKLOOP_SANITIZED

void write_and_exit(const fs::path& folder, bool from_a_callback) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::File log = loop.run_until(io.open(folder / "log", {.append = true, .create = true}));
  const auto finish = [&] {
    start_writes(io, log, folder);
    std::exit(7);  // NOLINT(concurrency-mt-unsafe)
  };
  if (!from_a_callback) finish();
  io.read_file(folder / "state", [&](const tl::Settled<std::string>& /*missing*/) { finish(); });
  loop.run();
}

void exit_behind_a_backlog(const fs::path& file) {
  static struct Logger {
    ~Logger() { log->append("bye"); }
    std::optional<tl::Loop> loop;
    std::optional<tl::Io> io;
    std::optional<tl::File> log;
  } logger;
  tl::Loop& loop = logger.loop.emplace();
  tl::Io& io = logger.io.emplace(loop);
  logger.log = loop.run_until(io.open(file, {.append = true}));
  loop.post([&] {
    for (int call = 0; call < 50'000; ++call)
      io.blocking([] { std::this_thread::sleep_for(100ms); });
    logger.log->append("hi ");
    std::exit(7);  // NOLINT(concurrency-mt-unsafe)
  });
  loop.run();
}

TEST(LastWritesDeathTest, IncludeThoseOfAStaticDestructorAndWaitBehindNoQueuedCall) {
  const TemporaryFolder folder;
  const fs::path log = folder.file("log", "");
  EXPECT_EXIT(exit_behind_a_backlog(log), testing::ExitedWithCode(7), "");
  EXPECT_EQ(content_of(log), "hi bye");
}

TEST(LastWritesDeathTest, AreFinishedAtAnExit) {
  for (const bool from_a_callback : {false, true}) {
    const TemporaryFolder folder;
    EXPECT_EXIT(write_and_exit(folder.path(), from_a_callback), testing::ExitedWithCode(7), "");
    expect_written(folder.path());
  }
}

#endif

}  // namespace
