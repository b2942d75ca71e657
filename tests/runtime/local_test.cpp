#include <fcntl.h>

#include <future>
#include <iterator>

#include "support/fixtures.hpp"

namespace {

class Locals : public testing::Test {
 protected:
  std::string seen() const { return id.get() != nullptr ? *id.get() : "none"; }
  auto note(const std::string& name) {
    return [this, name] { trace.add(name + "=" + seen()); };
  }
  std::vector<std::string> words() {
    std::istringstream text(trace.take());
    return {std::istream_iterator<std::string>(text), {}};
  }

  tl::Local<std::string> id;
  Trace trace;
  tl::Loop loop{simulated()};
};

TEST_F(Locals, ReachEveryKindOfCallbackAndNoOther) {
  tl::Io io(loop);
  tl::Scope limited({.limit = 1});
  limited.spawn([] { return tl::sleep_for(1ms); });
  const tl::detail::Descriptor ready(open("/dev/null", O_RDONLY));
  tl::Watch watch;
  const auto schedule = [&] {
    loop.post(note("post"));
    loop.post(note("urgent"), tl::Priority::user_blocking);
    loop.weak_sender().post(note("sender"));
    loop.queue_microtask(note("microtask"));
    loop.next_tick(note("tick"));
    loop.set_timeout(note("timeout"), 1ms);
    loop.after(1ms, note("after"));
    loop.set_immediate(note("immediate"));
    loop.request_animation_frame(note("frame"));
    loop.request_idle_callback(note("idle"));
    tl::post_task(note("task"), {.delay = 1ms});
    tl::sleep_for(1ms).then(note("then")).finally(note("finally"));
    limited.spawn(note("queued"));
    io.offload([this] { return seen(); }).then([this](std::string text) {
      trace.add("job=" + text);
    });
    io.blocking([this, back = loop.weak_sender()] { back.post(note("back")); });
    io.read_file("/dev/null", [this](const tl::Settled<std::string>&) { note("file")(); });
    watch = loop.watch(ready.get(), tl::Interest::read, [&] { note("watch")(), watch.stop(); });
  };
  id.run("a", schedule);
  loop.run();
  EXPECT_THAT(words(), AllOf(testing::SizeIs(18), testing::Each(testing::EndsWith("=a"))));

  schedule();
  id.run("the caller of run", [&] { loop.run(); });
  EXPECT_THAT(words(), AllOf(testing::SizeIs(18), testing::Each(testing::EndsWith("=none"))));
}

TEST_F(Locals, StayWithEachOfTwoCoroutinesThatWakeEachOther) {
  tl::Channel<int> channel(1);
  id.run("reader", [&]() -> tl::Promise<void> {
    while (co_await channel.receive()) note("read")();
    note("end")();
  });
  id.run("writer", [&]() -> tl::Promise<void> {
    const auto limited = tl::with_timeout(
        [&]() -> tl::Promise<void> {
          co_await tl::yield();
          note("inner")();
          co_await channel.send(1);
        },
        1s);
    co_await limited;
    co_await tl::sleep_for(1ms);
    note("sent")();
    channel.close();
  });
  EXPECT_EQ(id.get(), nullptr);
  loop.run();
  EXPECT_EQ(trace.take(), "inner=writer read=reader sent=writer end=reader");
}

tl::AsyncGenerator<std::string> values_of(const tl::Local<std::string>& local) {
  while (true) {
    std::string value = local.get() != nullptr ? *local.get() : "none";
    co_yield value;
  }
}

TEST_F(Locals, AGeneratorKeepsThoseOfItsMaker) {
  auto with = id.run("maker", [&] { return values_of(id); });
  auto without = values_of(id);
  EXPECT_EQ(loop.run_until(id.run("reader", [&] { return with.next(); })), "maker");
  EXPECT_EQ(loop.run_until(id.run("reader", [&] { return without.next(); })), "none");
}

TEST_F(Locals, NestAndAreRestoredAfterAnException) {
  const tl::Local<int> other;
  id.run("outer", [&] {
    other.run(7, [&] {
      EXPECT_THROW(id.run("inner",
                          [&] {
                            note(std::to_string(*other.get()))();
                            throw std::runtime_error("failed");
                          }),
                   std::runtime_error);
      note("after")();
    });
    EXPECT_EQ(other.get(), nullptr);
  });
  EXPECT_EQ(trace.take(), "7=inner after=outer");
}

TEST_F(Locals, AValueLastsAsLongAsItsWorkAndNoLonger) {
  const tl::Local<std::shared_ptr<int>> held;
  const auto value = std::make_shared<int>();
  int calls = 0;
  const tl::TimerId timer =
      held.run(value, [&] { return loop.every(1ms, [&] { calls += held.get() != nullptr; }); });
  const auto kept = held.run(value, [] { return tl::sleep_for(1ms).then([] {}); });
  loop.run_for(3500us);
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(value.use_count(), 2);
  loop.clear(timer);
  EXPECT_EQ(value.use_count(), 1);

  // Each step sets it again, inside the step before.
  std::function<void()> step = [&] {
    EXPECT_LE(value.use_count(), 3);
    if (++calls < 1000) id.run("x", [&] { held.run(value, [&] { loop.post(step); }); });
  };
  step();
  loop.run();
  EXPECT_EQ(value.use_count(), 1);
}

TEST_F(Locals, DestructorsSeeThoseOfTheirOwnWork) {
  const auto guard = [&](const char* name) {
    return std::shared_ptr<void>(nullptr, [say = note(name)](void*) { say(); });
  };
  std::optional<tl::Scope> scope(std::in_place);
  const tl::TimerId timer = id.run("a", [&] {
    scope->spawn([&]() -> tl::Promise<void> {
      const auto held = guard("coroutine");
      co_await tl::sleep_for(1h);
    });
    return loop.after(1h, [held = guard("timer")] {});
  });
  id.run("b", [&] { scope.reset(), loop.clear(timer); });
  EXPECT_EQ(trace.take(), "coroutine=a timer=a");
}

TEST_F(Locals, ARefusedPostKeepsItsTask) {
  loop.close();
  auto task = [text = std::string(100, 'x')] { return text.size(); };
  id.run("a", [&] { EXPECT_EQ(loop.weak_sender().post(std::move(task)), tl::PostResult::closed); });
  EXPECT_EQ(task(), 100);  // NOLINT(bugprone-use-after-move)
}

TEST_F(Locals, ReachTheCallbacksOfASimulatedHost) {
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  tl::Host& host = network.add_host("a");
  host.start([&]() -> tl::Promise<void> {
    id.run("a", [&] { loop.after(1ms, note("early")), loop.after(9ms, note("late")); });
    co_await tl::sleep_for(1s);
  });
  loop.after(5ms, [&] { host.crash(); });
  loop.run();
  EXPECT_EQ(trace.take(), "early=a");
}

TEST(LocalsOnThreads, ReachACallOnAnotherLoop) {
  const tl::Local<int> number;
  std::promise<tl::Sender> door;
  const std::jthread other([&] {
    tl::Loop loop;
    door.set_value(loop.sender());
    loop.run();
  });
  tl::Loop loop;
  const tl::Sender sender = door.get_future().get();
  const auto ask = [&] { return sender.call([&] { return *number.get(); }); };
  EXPECT_EQ(loop.run_until(number.run(17, ask)), 17);
}

}  // namespace
