// Random operations, on the real thing and on a model that is plainly right.
#include <sys/eventfd.h>

#include <deque>
#include <future>
#include <map>

#include "support/fixtures.hpp"

namespace {

/// Sets timers with delays from `draw`, and clears some, both before the run and from callbacks.
void check_timers_against_a_map(int rounds_before_run,
                                const std::function<std::uint64_t(tl::Random&)>& draw) {
  tl::for_each_seed({.count = 60}, [&](tl::Loop& loop) {
    using Key = std::pair<tl::TimePoint, int>;
    std::map<Key, tl::TimerId> model;
    std::vector<std::pair<Key, tl::TimerId>> ever;
    tl::Random& random = loop.random();
    std::function<void()> act = [&] {
      for (std::uint64_t count = random.below(5); count > 0 && ever.size() < 2500; --count) {
        const Key key{loop.now() + tl::Duration(draw(random)), ever.size()};
        model[key] = loop.at(key.first, [&, key] {
          ASSERT_EQ(model.begin()->first, key);
          ASSERT_EQ(loop.now(), key.first);
          model.erase(key);
          act();
        });
        ever.emplace_back(key, model[key]);
      }
      for (std::uint64_t count = random.below(4); count > 0 && !ever.empty(); --count) {
        const auto& [key, id] = ever[random.below(ever.size())];
        ASSERT_EQ(loop.clear(id), model.erase(key) == 1);
      }
    };
    for (int count = 0; count < rounds_before_run; ++count) act();
    loop.run();
    ASSERT_THAT(model, IsEmpty());
  });
}

TEST(Model, TimersOnEveryLevelOfTheWheelRunAsASortedMapSays) {
  check_timers_against_a_map(
      200, [](tl::Random& random) { return random.below(8) << random.below(50); });
}

TEST(Model, TimersThatCrowdATickRunAsASortedMapSays) {
  // An odd step reaches every bit of a deadline, and so few steps make many ties.
  check_timers_against_a_map(600, [](tl::Random& random) { return random.below(3000) * 301; });
}

/// The order of random timers and posts that take time, with or without cleared timers among them.
std::vector<int> order_among_cleared_timers(tl::LoopOptions options, bool with_cleared) {
  tl::Loop loop(options);
  tl::Random& random = loop.random();
  std::vector<int> order;
  int made = 0;
  std::function<void()> schedule_one = [&] {
    const auto task = [&, number = ++made] {
      order.push_back(number);
      loop.advance(random.below(3) * 10us);
      if (made < 1000) schedule_one();
    };
    const tl::Duration delay = random.below(20) * 10us;
    random.chance(0.3) ? void(loop.post(task)) : void(loop.after(delay, task));
    if (with_cleared) loop.clear(loop.after(delay, [] {}));
  };
  for (int count = 0; count < 30; ++count) schedule_one();
  loop.run();
  return order;
}

TEST(Model, ATimerThatIsClearedBeforeItIsDueChangesNoOrder) {
  for (const tl::Profile profile : all_profiles) {
    tl::LoopOptions options = simulated(profile);
    for (options.seed = 1; options.seed <= 20; ++options.seed) {
      ASSERT_EQ(order_among_cleared_timers(options, true),
                order_among_cleared_timers(options, false))
          << "seed " << options.seed;
    }
  }
}

/// The order in which a random program without timers runs. Most of its tasks only post.
std::vector<int> order_of_random_program(tl::LoopOptions options) {
  tl::Loop loop(options);
  const tl::Sender sender = loop.weak_sender();
  tl::Random& random = loop.random();
  std::vector<int> order;
  int made = 0;
  std::function<void()> schedule_one = [&] {
    const auto task = [&, number = ++made] {
      order.push_back(number);
      for (auto count = 1 + random.below(20) / 18; count > 0 && made < 3000; --count)
        schedule_one();
      if (random.below(200) == 0) throw std::runtime_error("planted");
    };
    const std::array<std::function<void()>, 8> rare_ways{
        [&] { loop.set_immediate(task); },
        [&] { loop.queue_microtask(task); },
        [&] { loop.next_tick(task); },
        [&] { loop.post_input(task); },
        [&] { loop.queue_close(task); },
        [&] { loop.queue_pending(task); },
        [&] { loop.post(task, tl::Priority::background); },
        [&] { sender.post(task); }};
    const std::uint64_t way = random.below(300);
    way < rare_ways.size() ? rare_ways.at(way)() : void(loop.post(task));
  };
  schedule_one();
  while (static_cast<int>(order.size()) < made) {
    try {
      loop.run();
    } catch (const std::runtime_error&) {
      order.back() = -order.back();
    }
  }
  return order;
}

// On the simulated clock every task takes the whole way through a turn.
TEST(Model, PostsThatRunBackToBackKeepTheOrderOfWholeTurns) {
  for (const tl::Profile profile : all_profiles) {
    for (std::uint64_t seed = 1; seed <= 30; ++seed) {
      tl::LoopOptions options{
          .profile = profile, .seed = seed, .phase_cap = seed % 3 == 0 ? seed : tl::unlimited};
      const std::vector<int> back_to_back = order_of_random_program(options);
      options.clock = tl::Clock::simulated;
      ASSERT_EQ(back_to_back, order_of_random_program(options)) << "seed " << seed;
    }
  }
}

/// A random program of timers, descriptors and tasks that take time, and when each callback ran.
class TimedProgram {
 public:
  explicit TimedProgram(const tl::LoopOptions& options) : loop_(options), io_(loop_) {
    for (std::size_t index = 0; index < events_.size(); ++index) {
      events_.at(index) = tl::detail::Descriptor(eventfd(0, 0));
      watches_.at(index) = loop_.watch(events_.at(index).get(), tl::Interest::read, [this, index] {
        eventfd_t count = 0;
        eventfd_read(events_.at(index).get(), &count);
        step("descriptor" + std::to_string(index));
      });
      watches_.at(index).unref();
    }
  }

  std::string run() {
    for (int count = 0; count < 6; ++count) schedule_one();
    loop_.run();
    return trace_.take();
  }

 private:
  void spend(tl::Duration length) {
    loop_.options().clock == tl::Clock::simulated ? loop_.advance(length) : clock_.advance(length);
  }

  void step(const std::string& name) {
    trace_.timed(loop_, name + "@")();
    spend((draw(4) == 0 ? draw(3) : 0) * 1ms);
    for (auto count = 1 + draw(4) / 3; count > 0 && made_ < 300; --count) schedule_one();
  }

  void schedule_one() {
    const auto task = [this, name = std::to_string(++made_)] { step(name); };
    const tl::Duration delay = draw(6) * 1ms;
    const std::array<std::function<void()>, 12> ways{
        [&] { loop_.post(task); }, [&] { loop_.weak_sender().post(task); },
        [&] {
          loop_.post(task, draw(2) == 0 ? tl::Priority::background : tl::Priority::user_blocking);
        },
        [&] { loop_.queue_microtask(task); }, [&] { loop_.queue_close(task); },
        [&] { loop_.request_idle_callback(task); },
        [&] { ids_.push_back(loop_.set_immediate(task)); },
        [&] { ids_.push_back(loop_.set_timeout(task, delay)); },
        [&] { ids_.push_back(loop_.after(delay, task)); },
        [&] {
          loop_.unref(draw(2) == 0 ? loop_.set_timeout(task, delay) : loop_.set_immediate(task));
        },
        [&] { loop_.clear(ids_.at(draw(ids_.size()))); },
        // On the steady clock, descriptors are polled only when time has passed.
        [&] { eventfd_write(events_.at(draw(events_.size())).get(), 1), spend(1ms); }};
    ways.at(draw(ways.size()))();
  }

  std::uint64_t draw(std::uint64_t bound) { return loop_.random().below(bound); }

  counters::VirtualSteadyClock clock_{1ms};
  tl::Loop loop_;
  tl::Io io_;
  std::array<tl::detail::Descriptor, 3> events_;
  std::array<tl::Watch, 3> watches_;
  std::vector<tl::CallbackId> ids_{{}};
  Trace trace_;
  int made_ = 0;
};

// The recorded programs run on the simulated clock. This ties the steady clock's paths to them.
TEST(Model, TimersAndDescriptorsRunOnTheSteadyClockAsOnTheSimulatedOne) {
  for (const tl::Profile profile : all_profiles) {
    for (std::uint64_t seed = 1; seed <= 100; ++seed) {
      tl::LoopOptions options{.profile = profile,
                              .wait = seed % 2 == 0 ? tl::Wait::sleep : tl::Wait::balanced,
                              .seed = seed};
      const std::string steady = TimedProgram(options).run();
      options.clock = tl::Clock::simulated;
      ASSERT_EQ(steady, TimedProgram(options).run()) << to_string(profile) << ", seed " << seed;
    }
  }
}

TEST(Model, TheInboxIsABoundedQueueWhicheverThreadPosts) {
  tl::for_each_seed({.count = 20, .loop = {.inbox_capacity = 300}}, [](tl::Loop& loop) {
    std::deque<int> model;
    int made = 0;
    const tl::Sender sender = loop.weak_sender();
    const auto post_some = [&](std::uint64_t count) {
      for (; count > 0; --count) {
        const auto task = [&model, number = ++made] {
          ASSERT_EQ(model.front(), number);
          model.pop_front();
        };
        ASSERT_EQ(sender.try_post(task),
                  model.size() < 300 ? tl::PostResult::accepted : tl::PostResult::full);
        if (model.size() < 300) model.push_back(made);
      }
    };
    for (int round = 0; round < 60; ++round) {
      const std::uint64_t count = loop.random().below(200);
      const std::uint64_t action = loop.random().below(3);
      if (action == 0) post_some(count);
      if (action == 1) std::jthread(post_some, count).join();
      for (std::uint64_t step = 0; action == 2 && step < count; ++step) loop.run_once();
    }
    loop.run();
    ASSERT_THAT(model, IsEmpty());
  });
}

}  // namespace
