// Simulated hosts that crash, their disks, and the search for a seed that fails.
#include <nlohmann/json.hpp>
#include <semaphore>

#include "support/fixtures.hpp"

namespace {

class Hosts : public testing::TestWithParam<tl::Profile> {
 protected:
  Trace trace;
  tl::Loop loop{simulated(GetParam())};
  tl::Io io{loop};
  tl::SimulatedNetwork network{io, {.link = {.latency = tl::Latency::fixed(1ms)}}};
  tl::Host& server = network.add_host("server");
  tl::Host& client = network.add_host("client");
};

INSTANTIATE_TEST_SUITE_P(, Hosts, testing::ValuesIn(all_profiles), profile_name);

TEST_P(Hosts, ACrashEndsEveryKindOfWorkAndFreesIt) {
  const auto token = std::make_shared<int>();
  tl::Scope outliving;
  const auto start_everything = [&] {
    const auto never = [&, token] { trace.add("ran"); };
    loop.post(never), loop.post(never, tl::Priority::background), loop.weak_sender().post(never);
    loop.after(1ms, never), loop.every(1ms, never), loop.set_timeout(never),
        loop.set_interval(never, 1ms);
    loop.set_immediate(never), loop.request_animation_frame(never),
        loop.request_idle_callback(never);
    loop.on_prepare(never), loop.queue_close(never), loop.queue_microtask(never),
        loop.next_tick(never);
    tl::post_task(never), io.offload([] {}).finally(never),
        server.files().stat("none").finally(never);
    io.read_file("/dev/null", [never](const auto&) { never(); });
    outliving.spawn([=] { return tl::sleep_for(1ms).finally(never); });
  };
  server.start([&]() -> tl::Promise<void> {
    const auto again = on_destruction(start_everything);
    // What a callback starts is the host's too.
    loop.after(5ms, [&] { start_everything(), server.crash(); });
    try {
      co_await tl::with_timeout([](const std::stop_token& stop) { return tl::sleep_for(1h, stop); },
                                1min);
    } catch (...) {
      trace.add("caught");
    }
  });
  loop.run_for(4ms);
  server.crash();
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_EQ(trace.take(), "");

  server.restart();
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_FALSE(server.up());
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_EQ(trace.take(), "");
}

TEST_P(Hosts, NothingThatADestructorSendsOrWritesGetsOutAndAPeerHearsOnlyAReset) {
  server.start([&]() -> tl::Promise<void> {
    const tl::File file = co_await server.files().open("file", {.create = true});
    const tl::Listener listener = server.listen("*", 80);
    const tl::Stream stream = co_await listener.accept();
    const auto last_words = on_destruction([&] {
      stream.write("bye"), stream.close(), file.append("bye"), std::ignore = file.sync();
      server.files().write_file("will", "bye"), std::ignore = server.connect("client", 1);
    });
    co_await stream.read();
  });
  loop.run_for(10ms);
  const tl::Stream stream = loop.run_until(client.connect("server", 80));
  loop.run_for(10ms);
  server.crash();
  const auto heard = stream.read();
  loop.run_for(1h);
  EXPECT_FALSE(heard.settled());
  EXPECT_EQ(failure_of(loop, client.connect("server", 80)).code(), std::errc::timed_out);

  server.restart();
  stream.send("still there?");
  EXPECT_EQ(failure_of(loop, heard).code(), std::errc::connection_reset);
  EXPECT_EQ(loop.run_until(server.files().read_file("file")), "");
  EXPECT_EQ(failure_of(loop, server.files().stat("will")).code(),
            std::errc::no_such_file_or_directory);
}

TEST_P(Hosts, NothingFromBeforeACrashReachesTheNewRun) {
  server.start([&]() -> tl::Promise<void> {
    const tl::Listener listener = server.listen("*", 80);
    const tl::DatagramSocket socket = server.bind_datagram("*", 53);
    network.serve("server",
                  [&](const std::string& request) { return trace.add(request), request; });
    socket.receive().then([&](const tl::Datagram& datagram) { trace.add(datagram.bytes); });
    co_await listener.accept();
    trace.add("accepted");
  });
  const tl::Stream stream = loop.run_until(client.connect("server", 80));
  client.bind_datagram("*", 0).send_to("datagram", {"server", 53});
  const auto fetched = tl::settled(network.fetch("client", "server", "request"));
  server.restart();
  stream.send("late");
  EXPECT_EQ(failure_of(loop, stream.read()).code(), std::errc::connection_reset);
  EXPECT_FALSE(loop.run_until(fetched).fulfilled());
  EXPECT_EQ(trace.take(), "");
  EXPECT_EQ(loop.run_until(network.fetch("client", "server", "new")), "new");
}

TEST_P(Hosts, APauseHoldsEverythingBackUntilTheResume) {
  server.start([&]() -> tl::Promise<void> {
    const tl::TimerId cleared = loop.after(30ms, trace("cleared"));
    loop.every(20ms, trace.timed(loop, "tick"));
    loop.after(25ms, trace.timed(loop, "timer"));
    co_await tl::sleep_for(10ms);
    trace.timed(loop, "slept")();
    EXPECT_TRUE(loop.clear(cleared));
  });
  server.pause();
  loop.run_for(105ms);
  server.resume();
  loop.run_for(20ms);
  EXPECT_EQ(trace.take(), "slept105 tick105 timer105 tick120");
}

TEST_P(Hosts, AHostCanBeRestartedByCodeThatItHasCalled) {
  int runs = 0;
  server.start([&, own = 0]() mutable -> tl::Promise<void> {
    trace.add("run" + std::to_string(++own));
    co_await tl::sleep_for(1ms);
    if (++runs == 1) client.start([&] { server.restart(); });
    co_await tl::sleep_for(1ms);
    trace.add("end" + std::to_string(runs));
  });
  loop.run();
  EXPECT_EQ(trace.take(), "run1 run1 end2");
}

TEST_P(Hosts, WhatAJobPostsIsItsHosts) {
  std::binary_semaphore posted(0);
  server.start([&] {
    io.offload(
        [&, sender = loop.weak_sender()] { sender.post(trace("posted")), posted.release(); });
  });
  posted.acquire();
  server.restart();
  posted.acquire();
  loop.run();
  EXPECT_EQ(trace.take(), "posted");
}

TEST_P(Hosts, ACrashHidesNoEarlierFailure) {
  server.start([]() -> tl::Promise<void> {
    tl::Scope scope({.fail_fast = true});
    scope.spawn(
        [] { return tl::sleep_for(1ms).then([] { throw std::runtime_error("planted"); }); });
    co_await tl::sleep_for(1h);
  });
  loop.run_for(1s);
  server.crash();
  EXPECT_EQ(error_of([&] { loop.run(); }), "planted");
}

TEST_P(Hosts, AHandlerAndWhatWaitsToBeSentEndWithTheirHost) {
  server.start([] {});
  network.serve("server", [&](std::string request) {
    return tl::sleep_for(100ms).then([&, request] { return trace.add(request), request; });
  });
  network.fetch("client", "server", "handled").then([] {}, trace("failed"));
  network.set_link("server", "client", {.bytes_per_second = 1000}, tl::Direction::one_way);
  const tl::DatagramSocket receiver = client.bind_datagram("*", 53);
  receiver.receive().then(trace("received"), [] {});
  server.bind_datagram("*", 0).send_to(std::string(1000, 'x'), {"client", 53});
  loop.run_for(50ms);
  server.restart();
  loop.run_for(1min);
  EXPECT_EQ(trace.take(), "failed");
}

TEST_P(Hosts, AScopeHasTheWorkOfOnlyOneHost) {
  tl::Scope shared;
  const auto spawn = [&] { shared.spawn([] { return tl::sleep_for(1s); }); };
  server.start(spawn);
  client.start(spawn);
  EXPECT_THAT(error_of([&] { loop.run(); }), HasSubstr("work of another host"));
}

TEST_P(Hosts, AJobTakesItsTimeAndCanLoseToATimeout) {
  server.set_job_time(tl::Latency::fixed(50ms));
  server.start([&]() -> tl::Promise<void> {
    const auto job = [&](const std::stop_token& stop) { return io.offload([] {}, stop); };
    for (const tl::Duration limit : {10ms, 100ms}) {
      const tl::Settled<void> outcome = co_await tl::settled(tl::with_timeout(job, limit));
      trace.timed(loop, outcome.fulfilled() ? "done" : "late")();
    }
  });
  loop.run();
  EXPECT_EQ(trace.take(), "late10 done60");
}

/// What is found after a crash: the synced log, the unsynced main file, and the name that was never
/// synced.
std::array<std::string, 3> after_a_crash(std::uint64_t seed) {
  tl::Loop loop({.clock = tl::Clock::simulated, .seed = seed});
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  tl::Host& host = network.add_host("host");
  tl::FileSystem& files = host.files();
  host.set_disk({.sector_bytes = 2});
  const auto [log, main] = loop.run_until(
      tl::all(files.open("log", {.create = true}), files.open("main", {.create = true})));
  loop.run_until(files.sync_directory("/"));
  log.append("kept"), std::ignore = log.sync(), main.append("ab"), main.append("cdef");
  files.write_file("new", "x", {.durable = false});
  files.rename("new", "renamed");
  loop.run();
  host.restart();
  const auto read = [&](const char* name) {
    return loop.run_until(tl::settled(files.read_file(name))).value.value_or("-");
  };
  std::array<std::string, 3> found{read("log"), read("main")};
  found[2] = read("new");
  found[2] += "|" + read("renamed");
  std::ranges::replace(found[1], '\0', '.');
  return found;
}

TEST(SimulatedDisk, ACrashKeepsLosesOrTearsEachUnsyncedWriteAndTheSeedReplaysIt) {
  std::array<std::set<std::string>, 3> seen;
  for (std::uint64_t seed = 1; seed <= 600; ++seed) {
    const auto found = after_a_crash(seed);
    ASSERT_EQ(found, after_a_crash(seed));
    for (std::size_t index = 0; index < seen.size(); ++index)
      seen.at(index).insert(found.at(index));
  }
  EXPECT_THAT(seen[0], ElementsAre("kept"));
  EXPECT_THAT(seen[1],
              testing::IsSupersetOf({"", "ab", "abcdef", "..cdef", "abcd", "ab..ef", "......"}));
  EXPECT_THAT(seen[1],
              testing::Each(testing::MatchesRegex("(ab|\\.\\.)?(cd|\\.\\.)?(ef|\\.\\.)?")));
  EXPECT_THAT(seen[2], testing::IsSupersetOf({"-|-", "x|-", "-|x", "-|"}));
}

/// Fails if its server has been restarted twice.
tl::Promise<void> survive_one_crash(tl::Loop& loop) {
  int runs = 0;
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  network.add_host("client");
  network.add_host("server").start([&] { ++runs; });
  const tl::FaultOptions faults{.crashes = 4, .partitions = 5, .disk_faults = 3};
  co_await tl::inject_faults(network, faults);
  if (runs > 2) throw std::runtime_error("planted");
}

TEST(FaultSchedule, KeepsItsLimitsAndHealsEverything) {
  std::size_t most_seen = 0;
  tl::for_each_seed({.count = 100}, [&](tl::Loop& loop) {
    tl::Io io(loop);
    tl::SimulatedNetwork network(io);
    std::vector<tl::Host*> hosts;
    for (const char* name : {"a", "b", "c"}) {
      hosts.push_back(&network.add_host(name));
      hosts.back()->start(
          [&network, name] { network.serve(name, [](std::string request) { return request; }); });
    }
    const tl::TimerId counting = loop.every(20ms, [&] {
      most_seen = std::max<std::size_t>(
          most_seen, 3 - static_cast<std::size_t>(std::ranges::count_if(hosts, &tl::Host::up)));
    });
    loop.run_until(tl::inject_faults(
        network,
        {.most_down = 2, .crashes = 20, .partitions = 9, .slow_links = 9, .disk_faults = 9}));
    loop.clear(counting);
    for (tl::Host* from : hosts) {
      loop.run_until(tl::with_timeout(from->files().write_file("file", "x"), 11ms));
      for (tl::Host* to : hosts)
        loop.run_until(network.fetch(from->name(), to->name(), "", {.timeout = 21ms}));
    }
  });
  EXPECT_EQ(most_seen, 2);
}

TEST(SeedSearch, NamesTheLowestSeedAndTheFaultsThatItNeedsAndWritesATrace) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "trace.json";
  const std::string alone =
      error_of([&] { tl::for_each_seed({.trace = file}, survive_one_crash); });
  EXPECT_EQ(error_of([&] { tl::for_each_seed({.threads = 4, .trace = file}, survive_one_crash); }),
            alone);
  EXPECT_THAT(
      alone,
      testing::MatchesRegex(
          "seed [0-9]+ failed: planted\nIt needs these faults:(\n  [0-9]+. from [0-9]+ to [0-9]+ "
          "ms, server is down after a crash){2}\nIts trace.*TICKLOOP_FAULTS=[0-9]+,[0-9]+"));
  const std::string trace = nlohmann::json::parse(std::ifstream(file)).dump();
  EXPECT_THAT(trace, AllOf(HasSubstr(R"({"name":"server"})"), HasSubstr(R"("name":"restart")")));
}

TEST(SeedSearch, NamesTheFirstEventAtWhichTwoRunsDiffer) {
  int runs = 0;
  const auto body = [&](tl::Loop& loop) {
    loop.after(3ms, [&] { loop.note("run " + std::to_string(++runs)); });
  };
  EXPECT_THAT(
      error_of([&] { tl::for_each_seed({.check_replay = true}, body); }),
      HasSubstr("differ at event 2: first note: run 1 (notes, at 3000 us), and then note: run 2"));
}

}  // namespace
