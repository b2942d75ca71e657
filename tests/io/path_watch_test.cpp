#include <map>

#include "support/fixtures.hpp"

namespace {

class PathWatches : public testing::TestWithParam<std::string> {
 protected:
  using Kind = tl::PathChange::Kind;
  using Changes = std::map<std::string, Kind>;

  PathWatches() { wait(files.make_directory(root / "conf", {.parents = true})); }

  template <class P>
  typename P::value_type wait(P promise) {
    return loop.run_until(std::move(promise));
  }
  void write(const std::filesystem::path& file) {
    wait(files.write_file(file, "text", {.durable = false}));
  }

  /// The last kind for each path that has changed so far, apart from temporary files.
  Changes changes_of(const tl::PathWatch& watch) {
    Changes changes;
    while (true) {
      const auto got = wait(tl::settled(tl::with_timeout(watch.next(), 10ms)));
      if (!got.value) return changes;
      if (!got.value->path.filename().native().starts_with(".tickloop"))
        changes[got.value->path.lexically_relative(root)] = got.value->kind;
    }
  }

  TemporaryFolder folder;
  const bool is_simulated = GetParam() == "Simulated";
  tl::Loop loop{{.clock = is_simulated ? tl::Clock::simulated : tl::Clock::steady}};
  tl::Io io{loop};
  tl::SimulatedNetwork network{io};
  tl::Host& host = network.add_host("host");
  tl::FileSystem& files = is_simulated ? host.files() : io.files();
  const std::filesystem::path root = folder.path();
  const std::filesystem::path path = root / "conf/app";
  const Changes app_changed{{"conf/app", Kind::changed}};
  const Changes app_removed{{"conf/app", Kind::removed}};
};

INSTANTIATE_TEST_SUITE_P(, PathWatches, testing::Values("Real", "Simulated"),
                         [](const auto& each) { return each.param; });

TEST_P(PathWatches, FollowAFileThroughCreationReplacementAndRemoval) {
  const tl::PathWatch watch = files.watch_path(path);
  for (int round = 0; round < 3; ++round) {
    write(path);
    EXPECT_EQ(changes_of(watch), app_changed);
    const tl::File file = wait(files.open(path, {.append = true}));
    wait(file.append("more"));
    EXPECT_EQ(changes_of(watch), app_changed);
  }
  const tl::File old = wait(files.open(path, {.append = true}));
  wait(files.rename(path, root / "conf/app~"));
  EXPECT_EQ(changes_of(watch), app_removed);
  wait(old.append("elsewhere"));
  write(root / "conf/other");
  EXPECT_THAT(changes_of(watch), IsEmpty());
  wait(files.rename(root / "conf/app~", path));
  EXPECT_EQ(changes_of(watch), app_changed);
  wait(files.remove(path));
  EXPECT_EQ(changes_of(watch), app_removed);
}

TEST_P(PathWatches, EndWithClose) {
  const tl::PathWatch watch = files.watch_path(path);
  const auto pending = watch.next();
  watch.close();
  write(path);
  EXPECT_EQ(failure_of(loop, pending).code(), std::errc::operation_canceled);
  EXPECT_EQ(failure_of(loop, watch.next()).code(), std::errc::operation_canceled);
  watch.next().then([] {});
  EXPECT_NO_THROW(loop.run());
}

TEST_P(PathWatches, FollowTheReplacementOfADirectoryAbove) {
  write(path);
  const tl::PathWatch watch = files.watch_path(path);
  wait(files.make_directory(root / "new"));
  write(root / "new/app");
  wait(files.rename(root / "conf", root / "old"));
  wait(files.rename(root / "new", root / "conf"));
  EXPECT_EQ(changes_of(watch), app_changed);
  write(root / "old/app");
  EXPECT_THAT(changes_of(watch), IsEmpty());
}

TEST_P(PathWatches, NameTheEntriesOfADirectory) {
  write(root / "conf/a"), write(root / "conf/b");
  const tl::PathWatch watch = files.watch_path(root / "conf");
  const tl::PathWatch second = files.watch_path(root / "conf/a");
  wait(wait(files.open(root / "conf/a", {.append = true})).append("more"));
  wait(files.rename(root / "conf/b", root / "conf/c"));
  EXPECT_EQ(
      changes_of(watch),
      (Changes{{"conf/a", Kind::changed}, {"conf/b", Kind::removed}, {"conf/c", Kind::changed}}));
  EXPECT_EQ(changes_of(second), (Changes{{"conf/a", Kind::changed}}));
}

TEST_P(PathWatches, SayWhenChangesWereLostAndThenGoOn) {
  const tl::PathWatch watch = files.watch_path(root / "conf");
  const auto name = [&](int number) { return root / "conf" / std::to_string(number); };
  write(name(0));
  for (int number = 0; number < 17'000; ++number)
    is_simulated ? wait(files.rename(name(number), name(number + 1)))
                 : std::filesystem::rename(name(number), name(number + 1));
  EXPECT_THAT(changes_of(watch), testing::Contains(testing::Pair("conf", Kind::lost)));
  write(path);
  EXPECT_EQ(changes_of(watch), app_changed);
}

TEST_P(PathWatches, KeepTheLoopRunningOnlyWhileTheyAreWaitedForAndAreCheap) {
  std::vector<tl::PathWatch> watches(1000);  // A user may have 128 inotify instances.
  for (tl::PathWatch& each : watches) each = files.watch_path(path);
  EXPECT_THAT(loop.keeping_alive(), IsEmpty());
  const auto next = watches[0].next();
  EXPECT_THAT(loop.keeping_alive().at(0).what, HasSubstr("conf/app"));
  watches.erase(watches.begin(), watches.end() - 1);
  EXPECT_EQ(failure_of(loop, next).code(), std::errc::operation_canceled);
  write(path);
  EXPECT_EQ(changes_of(watches[0]), app_changed);
  EXPECT_THROW(static_cast<void>(files.watch_path("")), std::system_error);
}

TEST_P(PathWatches, FollowSymbolicLinksOrEndWithTheirHost) {
  namespace fs = std::filesystem;
  const tl::PathWatch watch = files.watch_path(path);
  if (is_simulated) {
    const auto next = watch.next();
    host.crash();
    EXPECT_EQ(failure_of(loop, next).code(), std::errc::operation_canceled);
    return;
  }
  // As Kubernetes updates a mounted secret.
  fs::create_symlink("..data/app", path);
  for (const std::string release : {"1", "2", "3"}) {
    fs::create_directory(root / release);
    write(root / release / "app");
    fs::create_directory_symlink("../" + release, root / "conf/next");
    fs::rename(root / "conf/next", root / "conf/..data");
    EXPECT_EQ(changes_of(watch), app_changed);
  }
  std::ofstream(root / "3/app") << "in place";
  EXPECT_EQ(changes_of(watch), app_changed);
  fs::remove(root / "conf/..data");
  fs::create_directory_symlink("..data", root / "conf/..data");
  EXPECT_EQ(changes_of(watch), app_removed);
}

}  // namespace
