// Standalone Asio, whose operations have cancellation slots.
#include <asio/bind_cancellation_slot.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/strand.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>
#include <tickloop/asio.hpp>

#include "io/each_network.hpp"

namespace {

class AsioOnALoop : public testing::Test {
 protected:
  tl::Loop loop;
  const tl::AsioExecutor executor{loop};
};

TEST_F(AsioOnALoop, PostQueuesATaskAndDispatchRunsAtOnce) {
  Trace trace;
  loop.post([&] {
    asio::post(executor, trace("post"));
    asio::post(asio::make_strand(executor), trace("strand"));
    loop.queue_microtask(trace("microtask"));
    asio::dispatch(executor, trace("dispatch"));
  });
  loop.run();
  EXPECT_EQ(trace.take(), "dispatch microtask post strand");
}

TEST_F(AsioOnALoop, ATimerKeepsTheLoopRunningAndCompletesOnItsThread) {
  asio::steady_timer timer(executor, 5ms);
  std::thread::id thread;
  timer.async_wait([&](std::error_code /*none*/) { thread = std::this_thread::get_id(); });
  loop.run();
  EXPECT_EQ(thread, std::this_thread::get_id());
}

TEST_F(AsioOnALoop, ATimeoutCancelsAnOperationAndWaitsForIt) {
  Trace trace;
  const auto sleeper = [&]() -> asio::awaitable<int> {
    const auto unwound = on_destruction(trace("unwound"));
    asio::steady_timer timer(executor, 1h);
    co_await timer.async_wait(asio::use_awaitable);
    co_return 1;
  };
  const auto start = [&] { return asio::co_spawn(executor, sleeper, tl::use_promise); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(start, 5ms)).code(), std::errc::timed_out);
  EXPECT_EQ(trace.take(), "unwound");
  loop.run();
}

TEST_F(AsioOnALoop, ValuesAndErrorsBecomeThePromises) {
  const auto answer = [](bool fails) -> asio::awaitable<int> {
    if (fails) throw std::runtime_error("broken");
    co_return 42;
  };
  EXPECT_EQ(loop.run_until(asio::co_spawn(executor, answer(false), tl::use_promise)), 42);
  EXPECT_EQ(
      error_of([&] { loop.run_until(asio::co_spawn(executor, answer(true), tl::use_promise)); }),
      "broken");
  asio::steady_timer timer(executor, 1h);
  const tl::Promise<void> wait = timer.async_wait(tl::use_promise);
  timer.cancel();
  EXPECT_EQ(failure_of(loop, wait).code(), std::errc::operation_canceled);
}

TEST_F(AsioOnALoop, AnotherThreadsContextCompletesOrBreaksAPromise) {
  std::optional<asio::io_context> other(std::in_place);
  asio::steady_timer timer(*other, 1ms);
  const tl::Promise<void> wait = timer.async_wait(tl::use_promise);
  std::jthread([&] { other->run(); }).join();
  EXPECT_FALSE(failure_of(loop, wait).code());
  std::optional<asio::io_context> never_run(std::in_place);
  const tl::Promise<void> posted = asio::post(*never_run, tl::use_promise);
  never_run.reset();
  EXPECT_THROW(loop.run_until(posted), std::future_error);
}

TEST(AsioAtTheEnd, TheLoopDestroysTheHandlersThatWait) {
  bool is_alive = false;
  std::optional<asio::steady_timer> timer;
  {
    const tl::Loop loop;
    timer.emplace(tl::AsioExecutor(loop), 1h);
    timer->async_wait([flag = alive_flag(is_alive)](std::error_code /*none*/) {});
  }
  EXPECT_FALSE(is_alive);
}

FOR_EACH_NETWORK(AsioStreams);

TEST_P(AsioStreams, CarryManyBytesNoFasterThanTheyAreRead) {
  tl::AsioStream writer(near);
  tl::AsioStream reader(far);
  const std::string sent = pattern(is_simulated ? 1'000'000 : 20'000'000);
  const auto written = asio::async_write(writer, asio::buffer(sent), tl::use_promise);
  loop.run_until(tl::sleep_for(20ms));
  EXPECT_LT(near.queued_bytes(), 400'000U);
  std::string got(sent.size(), '\0');
  EXPECT_EQ(loop.run_until(asio::async_read(reader, asio::buffer(got), tl::use_promise)),
            sent.size());
  EXPECT_EQ(loop.run_until(written), sent.size());
  EXPECT_TRUE(got == sent);
  writer.close();
  EXPECT_EQ(failure_of(loop, reader.async_read_some(asio::buffer(got), tl::use_promise)).code(),
            asio::error::eof);
}

TEST_P(AsioStreams, ASlotOrTheDestructorCancelsAReadWhichTakesNothing) {
  std::array<char, 8> room{};
  std::vector<std::error_code> errors;
  const auto note = [&](std::error_code error, std::size_t /*count*/) { errors.push_back(error); };
  {
    tl::AsioStream stream(near);
    asio::cancellation_signal signal;
    stream.async_read_some(asio::buffer(room), asio::bind_cancellation_slot(signal.slot(), note));
    loop.post([&] { signal.emit(asio::cancellation_type::total); });
    loop.run();
    stream.async_read_some(asio::buffer(room), note);
  }
  far.send("kept");
  EXPECT_EQ(loop.run_until(near.read_exactly(4)), "kept");
  EXPECT_THAT(errors, ElementsAre(asio::error::operation_aborted, asio::error::operation_aborted));
}

TEST_P(AsioStreams, ALoserLetsGoOfItsBufferBehindSettledOrAStoppedToken) {
  tl::AsioStream stream(near);
  std::array<char, 4> room{};
  const auto read = [&] { return asio::async_read(stream, asio::buffer(room), tl::use_promise); };
  std::stop_source stopped;
  stopped.request_stop();
  loop.run_until(tl::select(tl::settled(read()), tl::sleep_for(1ms)));
  loop.run_until(tl::settled(tl::with_timeout(read(), 1h, stopped.get_token())));
  far.send("kept");
  EXPECT_EQ(loop.run_until(near.read_exactly(4)), "kept");
  EXPECT_EQ(room[0], 0);
}

TEST_P(AsioStreams, ErrorsHaveAsiosCodes) {
  tl::AsioStream stream(near);
  std::array<char, 8> room{};
  far.reset();
  EXPECT_EQ(failure_of(loop, stream.async_read_some(asio::buffer(room), tl::use_promise)).code(),
            asio::error::connection_reset);
  stream.close();
  EXPECT_EQ(failure_of(loop, stream.async_write_some(asio::buffer(room), tl::use_promise)).code(),
            asio::error::bad_descriptor);
}

TEST_P(AsioStreams, AWriteWhosePromiseIsDroppedAtOnceIsStillSentWhole) {
  tl::AsioStream writer(near);
  const std::string sent = pattern(600'000);
  asio::async_write(writer, asio::buffer(sent), tl::use_promise);
  EXPECT_TRUE(loop.run_until(far.read_exactly(sent.size())) == sent);
  loop.run();
}

}  // namespace
