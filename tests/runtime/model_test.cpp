// Random operations, on the real thing and on a model that is plainly right.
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
