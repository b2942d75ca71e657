// An operation costs about the same among very many as among few.
#include "support/fixtures.hpp"

namespace {

/// Calls `work`, and gives the CPU time that this thread took for it.
tl::Duration cpu_time_of(const std::function<void()>& work) {
  const tl::Duration before = counters::thread_cpu_time();
  work();
  return counters::thread_cpu_time() - before;
}

/// `cost` does the same number of operations among a crowd of the given size. A search through the
/// crowd would cost hundreds of times as much, far beyond what caches or a busy machine explain.
void expect_no_growth(int crowd, const std::function<tl::Duration(int)>& cost) {
  EXPECT_LT(std::min(cost(crowd), cost(crowd)), 25 * cost(10) + 2ms);
}

TEST(Growth, CancellingAmongManyWaits) {
  expect_no_growth(sanitized ? 20'000 : 100'000, [](int crowd) {
    tl::Loop loop(simulated());
    tl::Io io(loop);
    tl::SimulatedNetwork network(io, {.window = 1});
    const tl::Listener listener = network.add_host("a").listen("a", 1);
    const auto ends = loop.run_until(tl::all(network.host("a").connect("a", 1), listener.accept()));
    const tl::Stream& stream = std::get<0>(ends);
    const auto wait_everywhere = [&](const std::stop_token& stop) {
      return tl::all_settled(stream.read(1, stop), stream.write("xx", stop), listener.accept(stop),
                             tl::sleep_for(1h, stop));
    };
    const std::stop_source others;
    std::vector<decltype(wait_everywhere({}))> waits;
    for (int count = 0; count < crowd; ++count)
      waits.push_back(wait_everywhere(others.get_token()));
    return cpu_time_of([&] {
      for (int count = 0; count < 300; ++count) {
        const std::stop_source source;
        waits.push_back(wait_everywhere(source.get_token()));
        source.request_stop();
      }
    });
  });
}

TEST(Growth, SimulatedFilesAmongManyThatAreNotSynced) {
  expect_no_growth(sanitized ? 10'000 : 50'000, [](int crowd) {
    tl::Loop loop(simulated());
    tl::Io io(loop);
    tl::SimulatedNetwork network(io);
    tl::FileSystem& files = network.add_host("a").files();
    loop.run_until(tl::all(files.make_directory("crowd"), files.make_directory("few")));
    for (int count = 0; count < crowd; ++count)
      loop.run_until(files.write_file("crowd/" + std::to_string(count), "x", {.durable = false}));
    return cpu_time_of([&] {
      for (int count = 0; count < 300; ++count)
        loop.run_until(files.write_file("few/" + std::to_string(count), "x"));
    });
  });
}

TEST(Growth, SimulatedConnectsAndCrashesAmongManyHosts) {
  expect_no_growth(sanitized ? 10'000 : 30'000, [](int crowd) {
    tl::Loop loop(simulated());
    tl::Io io(loop);
    tl::SimulatedNetwork network(io);
    std::vector<tl::Listener> listeners;
    for (int count = 0; count < crowd; ++count)
      listeners.push_back(network.add_host(std::to_string(count)).listen("*", 1));
    return cpu_time_of([&] {
      for (int count = 0; count < 300; ++count) {
        tl::Host& client = network.add_host("client" + std::to_string(count));
        const tl::Stream stream = loop.run_until(client.connect("9", 1));
        client.crash();
      }
    });
  });
}

TEST(Growth, DispatchingAmongManyEventTypes) {
  expect_no_growth(100'000, [](int crowd) {
    const tl::Loop loop;
    tl::EventTarget target;
    for (int type = 0; type < crowd; ++type) target.add_event_listener(std::to_string(type), [] {});
    return cpu_time_of([&] {
      for (int count = 0; count < 1000; ++count) {
        target.add_event_listener("x", [] {}, {.once = true});
        target.dispatch_event(tl::Event("x"));
      }
    });
  });
}

TEST(Growth, ObservingAmongManyObservers) {
  expect_no_growth(100'000, [](int crowd) {
    const tl::Loop loop;
    tl::Attributes attributes;
    std::vector<tl::MutationObserver> observers;
    for (int count = 0; count < crowd; ++count) observers.emplace_back([] {}).observe(attributes);
    return cpu_time_of([&] {
      for (int count = 0; count < 3000; ++count) tl::MutationObserver([] {}).observe(attributes);
    });
  });
}

TEST(Growth, PostingAmongManyIdleThreads) {
  expect_no_growth(sanitized ? 100 : 2000, [](int crowd) {
    tl::Loop loop;
    const tl::Sender sender = loop.weak_sender();
    std::latch posted(crowd);
    std::latch release(1);
    std::vector<std::jthread> idle;
    for (int count = 0; count < crowd; ++count)
      idle.emplace_back([&] { sender.post([] {}), posted.count_down(), release.wait(); });
    posted.wait();
    loop.run();
    int left = 20'000;
    std::function<void()> next = [&] {
      if (--left != 0) sender.post([&] { next(); });
    };
    const tl::Duration cost = cpu_time_of([&] { next(), loop.run(); });
    release.count_down();
    return cost;
  });
}

TEST(Growth, ThreadsThatHavePostedAndEndedTakeOnlyTheRoomOfTheirTasks) {
  tl::Loop loop;
  const std::int64_t before = counters::live_bytes();
  int ran = 0;
  for (int count = 0; count < 2000; ++count)
    std::jthread([&, sender = loop.weak_sender()] { sender.post([&] { ++ran; }); }).join();
  EXPECT_LT(counters::live_bytes() - before, 2000 * 200);
  loop.run();
  EXPECT_EQ(ran, 2000);
}

TEST(Growth, TheMemoryOfACrowdOfThreadsGoesBackOnceTheyHaveEnded) {
  tl::Loop loop;
  const std::int64_t before = counters::live_bytes();
  std::latch together(300);
  std::vector<std::jthread> crowd(300);
  for (std::jthread& thread : crowd)
    thread = std::jthread(
        [&, sender = loop.sender()] { sender.post([] {}), together.arrive_and_wait(); });
  crowd.clear();
  loop.run();
  EXPECT_LT(counters::live_bytes() - before, 500'000);
}

}  // namespace
