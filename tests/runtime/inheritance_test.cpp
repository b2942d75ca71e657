// What a browser carries from one task into later ones. tests/js/cases has Chromium's answers.
#include "support/fixtures.hpp"

namespace {

TEST(BrowserTasks, APriorityFollowsAwaitsButNotATimersCallback) {
  Trace trace;
  tl::Loop loop(simulated());
  const auto yield_beside_a_task = [&](std::string name) -> tl::Promise<void> {
    loop.post(trace("task"));
    co_await tl::scheduler_yield();
    trace.add(name);
  };
  const auto in_background = [&]() -> tl::Promise<void> {
    co_await tl::set_timeout(1ms);
    co_await yield_beside_a_task("background");
    loop.set_timeout([&] { return yield_beside_a_task("timer"); }, 1ms);
    co_await tl::set_timeout(2ms);
    tl::post_task([&] { return yield_beside_a_task("visible"); });
  };
  tl::post_task(in_background, tl::Priority::background);
  loop.run();
  EXPECT_EQ(trace.take(), "task background timer task visible task");
}

TEST(BrowserTasks, ALateHandlerIsReportedInATaskFromTheMomentThatItIsAttached) {
  Trace trace;
  tl::Loop loop(simulated());
  loop.on_unhandled_rejection([] {});
  loop.on_rejection_handled(trace("handled"));
  const auto promise = tl::Promise<void>::reject(std::runtime_error("late"));
  loop.run();
  loop.post(trace("before"));
  promise.catch_error([] {});
  loop.post(trace("after"));
  loop.run();
  EXPECT_EQ(trace.take(), "before handled after");
}

}  // namespace
