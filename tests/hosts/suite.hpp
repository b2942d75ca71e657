// What must hold inside any host's main loop. The file that includes this has defined `Host`, with
// `run`, `quit`, `run_modal(length)`, `after(length, callback)` and a count of `steps`.
#pragma once

#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <thread>

using namespace std::chrono_literals;

TEST(Host, RunsTimersJobsAndPosts) {
  tl::Loop loop;
  tl::Io io(loop);
  Host host(loop);
  const auto posted = tl::with_remote_resolver();
  const std::jthread thread([resolver = posted.resolver] { resolver.resolve(); });
  const auto all =
      tl::all(tl::sleep_for(5ms), io.offload([] {}), posted.promise).then([&] { host.quit(); });
  host.run();
  EXPECT_TRUE(all.fulfilled());
}

TEST(Host, AModalDialogInACallbackNeitherFailsNorSpins) {
  tl::Loop loop;
  Host host(loop);
  const int event = eventfd(0, 0);
  std::string order;
  const tl::Watch watch = loop.watch(event, tl::Interest::read, [&] {
    order += " ready";
    host.quit();
  });
  loop.post([&] {
    eventfd_write(event, 1);
    const int before = host.steps;
    host.run_modal(50ms);
    EXPECT_LE(host.steps - before, 2);
    order += "closed";
  });
  host.run();
  EXPECT_EQ(order.substr(0, 12), "closed ready");
  close(event);
}

TEST(Host, AnUnreferencedHeartbeatFires) {
  tl::Loop loop;
  Host host(loop);
  int beats = 0;
  loop.unref(loop.every(2ms, [&] {
    if (++beats == 5) host.quit();
  }));
  host.run();
  EXPECT_GE(beats, 5);
  EXPECT_LT(host.steps, 30);
}

TEST(Host, ItsCallbacksSettlePromisesAndDriveFrames) {
  tl::Loop loop;
  Host host(loop);
  const tl::Deferred<void> clicked = tl::with_resolvers();
  tl::TimePoint drawn;
  const auto handled = clicked.promise.then(
      [&] { loop.request_animation_frame([&](tl::TimePoint time) { drawn = time; }); });
  host.after(1ms, [&] {
    clicked.resolver.resolve();
    loop.checkpoint();
    EXPECT_TRUE(handled.fulfilled());
    loop.begin_frame(tl::TimePoint(1s));
    host.quit();
  });
  host.run();
  EXPECT_EQ(drawn, tl::TimePoint(1s));
}
