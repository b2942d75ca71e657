// Process groups, and `kill_on_drop`.
#include "support/fixtures.hpp"

namespace {

/// A child and its own child both hold a named pipe, which ends when both have.
class OwnedChildren : public testing::Test {
 protected:
  tl::Promise<tl::Process> start(const std::string& script, const tl::ProcessOptions& options) {
    return tl::start_process(io, {"sh", "-c", "exec 3>\"$0\"; echo >&3; " + script, pipe}, options);
  }
  void wait_until_started() { loop.run_until(lifeline.read_exactly(1)); }
  bool all_end_within(tl::Duration limit) {
    return !failure_of(loop, tl::with_timeout(lifeline.read(), limit)).code();
  }

  const TemporaryFolder folder;
  const std::filesystem::path pipe = folder.pipe("lifeline");
  tl::Loop loop;
  tl::Io io{loop};
  const tl::Stream lifeline = loop.run_until(io.open(pipe)).stream();
};

TEST_F(OwnedChildren, AGroupIsKilledWholeEvenAfterItsLeaderHasEnded) {
  const tl::Process child = loop.run_until(start("sleep 100 & exit 3", {.group = true}));
  wait_until_started();
  EXPECT_EQ(loop.run_until(child.wait()).code, 3);
  EXPECT_FALSE(all_end_within(10ms));
  EXPECT_FALSE(child.kill());
  EXPECT_TRUE(all_end_within(30s));
}

TEST_F(OwnedChildren, TheLeaderOfAGroupLeavesNoZombie) {
  int id = 0;
  {
    const tl::Process child = loop.run_until(start("sleep 100", {.group = true}));
    id = child.id();
    EXPECT_EQ(getpgid(id), id);
    EXPECT_TRUE(child.kill());
    EXPECT_EQ(loop.run_until(child.wait()).signal, SIGTERM);
  }
  EXPECT_EQ(kill(id, 0), -1);
}

TEST_F(OwnedChildren, CancelledWorkLeavesNoChild) {
  tl::Scope scope;
  scope.spawn([&]() -> tl::Promise<void> {
    const tl::ProcessOptions options{
        .input = tl::Stdio::pipe, .output = tl::Stdio::pipe, .group = true, .kill_on_drop = true};
    const tl::Process child = co_await start("sleep 100 & sleep 100", options);
    child.input().send(pattern(1'000'000));
    co_await tl::all(child.wait(), read_all(child.output()));
  });
  wait_until_started();
  EXPECT_FALSE(all_end_within(10ms));
  loop.run_until(scope.close());
  EXPECT_TRUE(all_end_within(20s));
}

TEST_F(OwnedChildren, AWaitOrAPipeSparesTheChildOfADroppedProcess) {
  const tl::ProcessOptions options{.output = tl::Stdio::pipe, .kill_on_drop = true};
  const tl::Stream output = loop.run_until(start("sleep 0.05; echo whole", options)).output();
  EXPECT_EQ(loop.run_until(read_all(output)), "whole\n");
  const auto status = loop.run_until(start("sleep 0.05", options)).wait();
  EXPECT_TRUE(loop.run_until(status).success());
}

TEST_F(OwnedChildren, AShutdownKillsOneThatIsStillHeld) {
  const tl::Process child = loop.run_until(start("exec sleep 100", {.kill_on_drop = true}));
  const tl::detail::Descriptor own(open(pipe.c_str(), O_RDONLY));
  wait_until_started();
  loop.shutdown({.mode = tl::ShutdownMode::discard});
  char byte = 0;
  EXPECT_EQ(read(own.get(), &byte, 1), 0);
}

TEST_F(OwnedChildren, ClosedTellsThatAChildHasLeftItsPipes) {
  const tl::Process child =
      loop.run_until(start("echo last", {.input = tl::Stdio::pipe, .output = tl::Stdio::pipe}));
  loop.run_until(tl::all(child.input().closed(), child.output().closed()));
  EXPECT_EQ(loop.run_until(read_all(child.output())), "last\n");
}

}  // namespace
