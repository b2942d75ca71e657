#include <sys/socket.h>

#include "support/fixtures.hpp"

namespace {

class DescriptorWaits : public testing::Test {
 protected:
  DescriptorWaits() { open_pair(); }

  void open_pair() {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    ours = tl::detail::Descriptor(ends[0]);
    theirs = tl::detail::Descriptor(ends[1]);
  }
  void send_byte() const { ASSERT_EQ(write(theirs.get(), "x", 1), 1); }

  tl::detail::Descriptor ours;
  tl::detail::Descriptor theirs;
  tl::Loop loop;
};

TEST_F(DescriptorWaits, ReadersAndWritersWaitTogether) {
  const auto first = tl::readable(ours.get());
  const auto second = tl::readable(ours.get());
  loop.run_until(tl::writable(ours.get()));
  EXPECT_FALSE(first.settled());
  EXPECT_THAT(loop.keeping_alive().at(0).what, HasSubstr("wait for descriptor"));
  send_byte();
  loop.run();
  EXPECT_TRUE(first.settled() && second.settled());
  loop.run_until(tl::readable(ours.get()));  // The byte is still there.
}

TEST_F(DescriptorWaits, AHandlerMayReopenTheNumberOrWatchIt) {
  loop.run_until(tl::writable(ours.get())
                     .then([&] {
                       ours = {}, theirs = {};
                       open_pair();
                       send_byte();
                       return tl::readable(ours.get());
                     })
                     .then([&] {
                       EXPECT_NO_THROW(loop.watch(ours.get(), tl::Interest::read, [] {}).stop());
                     }));
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST_F(DescriptorWaits, AHangUpEndsTheWait) {
  const auto wait = tl::readable(ours.get());
  theirs = {};
  EXPECT_FALSE(failure_of(loop, wait).code());
}

TEST_F(DescriptorWaits, ALoserOrACancelledWaitLetsTheDescriptorGo) {
  EXPECT_EQ(loop.run_until(tl::select(tl::readable(ours.get()), tl::writable(ours.get()))).index(),
            1U);
  EXPECT_EQ(
      failure_of(loop, tl::with_timeout([&] { return tl::readable(ours.get()); }, 1ms)).code(),
      std::errc::timed_out);
  loop.run_until(tl::select(tl::settled(tl::readable(ours.get())), tl::yield()));
  EXPECT_THAT(loop.keeping_alive(), IsEmpty());
  const tl::Watch watch = loop.watch(ours.get(), tl::Interest::read, [] {});
  EXPECT_EQ(failure_of(loop, tl::readable(ours.get())).code(), std::errc::file_exists);
}

TEST_F(DescriptorWaits, ANumberThatIsClosedOrReusedIsNotWaitedForInVain) {
  EXPECT_EQ(failure_of(loop, tl::readable(-1)).code(), std::errc::bad_file_descriptor);
  const auto stale = tl::readable(ours.get());
  const int number = ours.get();
  ours = {}, theirs = {};
  open_pair();
  ASSERT_EQ(ours.get(), number);
  const tl::Watch watch = loop.watch(number, tl::Interest::none, [] {});
  EXPECT_EQ(failure_of(loop, stale).code(), std::errc::bad_file_descriptor);
}

TEST_F(DescriptorWaits, AWatchWithNoInterestIsSilentAfterAHangUpUntilItHasOneAgain) {
  int calls = 0;
  tl::Watch watch = loop.watch(ours.get(), tl::Interest::both, [&] {
    ++calls;
    watch.set_interest(tl::Interest::none);
  });
  loop.run();
  theirs = {};
  loop.run_until(tl::sleep_for(5ms));
  EXPECT_EQ(calls, 1);
  loop.run_once();
  EXPECT_EQ(loop.next_deadline(), std::nullopt);
  watch.set_interest(tl::Interest::read);
  loop.run();
  EXPECT_EQ(calls, 2);
}

}  // namespace
