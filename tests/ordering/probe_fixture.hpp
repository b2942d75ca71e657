// Compares what a test logs with what the real engine did in its twin, in tools/probes.js.
#pragma once

#include <nlohmann/json.hpp>

#include "support/fixtures.hpp"

class ProbeFixture : public EachProfile {
 protected:
  void SetUp() override {
    const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
    const auto answers = nlohmann::json::parse(std::ifstream(ORDERING_CASES "/probes.json"));
    answer_ = answers.at(std::string(tl::to_string(GetParam()))).at(name.substr(0, name.find('/')));
  }

  void expect_the_engines_answer() {
    loop.run();
    EXPECT_EQ(trace.take(), answer_);
  }

  void micro(std::function<void()> job) { loop.queue_microtask(std::move(job)); }
  void fail() {
    micro(trace("microtask"));
    throw std::runtime_error("planted");
  }
  static tl::Promise<void> rejected(const char* reason) {
    return tl::Promise<void>::reject(std::runtime_error(reason));
  }

  void nest_timers(int depth, bool through_microtask) {
    loop.set_timeout([=, this] {
      trace.add(std::to_string(depth));
      const auto next = [=, this] { nest_timers(depth + 1, through_microtask); };
      if (depth < 8) through_microtask ? micro(next) : next();
    });
    loop.post(trace("task"));
  }

  void log_hops(int count = 1) {
    micro([=, this] {
      trace.add("m" + std::to_string(count));
      if (count < 12) log_hops(count + 1);
    });
  }
  tl::Promise<void> ask(const tl::AsyncGenerator<int>& generator, const std::string& name) {
    return generator.next().then(
        [=, this](std::optional<int> value) {
          trace.add(name + (value ? std::to_string(*value) : "-"));
        },
        trace(name + "!"));
  }

  int runs = 0;
  tl::CallbackId id;
  tl::EventTarget outer;
  tl::EventTarget middle{&outer};
  tl::EventTarget inner{&middle};

 private:
  std::string answer_;
};
