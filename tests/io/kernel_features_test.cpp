// What happens where the kernel lacks a call that we use, or a seccomp filter refuses it.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/fixtures.hpp"
#include "support/system_calls.hpp"

namespace {

/// Runs `body` in a child process, whose calls get `verdict`.
void with_filter(std::vector<std::uint32_t> calls, std::uint32_t verdict,
                 const std::function<void(tl::Loop&, tl::Io&, const TemporaryFolder&)>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    filter_calls(calls, verdict, SECCOMP_RET_ALLOW);
    {
      const TemporaryFolder folder;
      tl::Loop loop;
      tl::Io io(loop);
      body(loop, io, folder);
    }
    _exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

constexpr std::uint32_t unknown_call = SECCOMP_RET_ERRNO | ENOSYS;
constexpr std::uint32_t forbidden_call = SECCOMP_RET_ERRNO | EPERM;

TEST(Kernel, AnAppendNeedsNoFlagOfPwritev2) {
  with_filter({SYS_pwritev2}, unknown_call, [](auto& loop, auto& io, auto& folder) {
    for (const tl::OpenOptions options : {tl::OpenOptions{.append = true}, {.write = true}}) {
      const auto path = folder.file("log", "first,");
      const tl::File log = loop.run_until(io.open(path, options));
      loop.run_until(log.append("second,"));
      std::ofstream(path, std::ios::app) << "other,";
      loop.run_until(log.append("third"));
      EXPECT_EQ(content_of(path), "first,second,other,third");
    }
  });
}

TEST(Kernel, WritesAtAnOffsetMixWithAppends) {
  const TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io(loop);
  const tl::File file = loop.run_until(io.open(folder.file("data", "...."), {.write = true}));
  file.append("a");
  file.write_at(0, "W");
  file.append("b");
  loop.run_until(file.write_at(1, "X"));
  EXPECT_EQ(content_of(folder.path() / "data"), "WX..ab");
}

TEST(Kernel, FilesWorkUnderAFilterThatPredatesFaccessat2AndStatx) {
  with_filter({SYS_faccessat2, SYS_statx}, forbidden_call, [](auto& loop, auto& io, auto& folder) {
    const auto path = folder.file("data", "old");
    loop.run_until(io.write_file(path, "new"));
    const tl::File file = loop.run_until(io.open(path, {.write = true}));
    EXPECT_EQ(loop.run_until(file.read(10)), "new");
    const tl::Process child = loop.run_until(tl::start_process(io, {"true"}));
    EXPECT_EQ(loop.run_until(child.wait()).code, 0);
  });
}

TEST(Kernel, ABindMountIsWrittenWithoutStatxOrFallocate) {
  bool can_mount = false;
  std::jthread([&] { can_mount = unshare(CLONE_NEWNS) == 0; }).join();
  if (!can_mount) GTEST_SKIP() << "this user cannot mount";
  with_filter({SYS_statx, SYS_fallocate}, unknown_call, [](auto& loop, auto& io, auto& folder) {
    const auto source = folder.file("source", "a longer text");
    const auto path = folder.file("mounted", "");
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr);
    ASSERT_EQ(mount(source.c_str(), path.c_str(), nullptr, MS_BIND, nullptr), 0);
    loop.run_until(io.write_file(path, "new"));
    umount2(path.c_str(), MNT_DETACH);
    EXPECT_EQ(content_of(source), "new");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
  });
}

TEST(Kernel, NoProgramStartsThatCouldNotBeWaitedForOrKilled) {
  for (const auto& [call, name] :
       {std::pair<std::uint32_t, std::string>{SYS_pidfd_open, "pidfd_open"},
        {SYS_pidfd_send_signal, "pidfd_send_signal"},
        {SYS_waitid, "waitid on a pidfd"}}) {
    with_filter({call}, forbidden_call, [expected = name](auto& loop, auto& io, auto& folder) {
      const std::string mark = folder.path() / "mark";
      EXPECT_THAT(failure_of(loop, tl::start_process(io, {"touch", mark})).what(),
                  HasSubstr(expected + " needs Linux 5.4"));
      EXPECT_FALSE(std::filesystem::exists(mark));
    });
  }
}

TEST(Kernel, AHardenedServiceIsNotKilledForACallThatChangesNothing) {
  with_filter({SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_setpriority, SYS_fchown},
              SECCOMP_RET_KILL_PROCESS, [](auto& loop, auto& io, auto& folder) {
                const auto path = folder.file("data", "old");
                loop.run_until(io.write_file(path, "new"));
                loop.run_until(tl::sleep_for(5ms));
                EXPECT_EQ(loop.run_until(io.read_file(path)), "new");
              });
}

}  // namespace
