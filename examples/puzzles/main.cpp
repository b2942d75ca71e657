// The classic puzzles of JavaScript's event loop, under the three profiles, side by side.
#include <array>
#include <cstdio>
#include <functional>
#include <string>
#include <tickloop/tickloop.hpp>
#include <vector>

namespace tl = tickloop;
using namespace std::chrono_literals;

namespace {

std::vector<std::string> output;

void log(const char* text) { output.emplace_back(text); }

auto say(const char* text) {
  return [text] { log(text); };
}

tl::Promise<void> resolved() { return tl::Promise<void>::resolve(); }

void script_timeout_promise(tl::Loop& loop) {
  log("script start");
  loop.set_timeout(say("timeout"));
  resolved().then(say("promise 1")).then(say("promise 2"));
  log("script end");
}

void two_timers(tl::Loop& loop) {
  loop.set_timeout([] {
    log("timer 1");
    resolved().then(say("promise 1"));
  });
  loop.set_timeout([] {
    log("timer 2");
    resolved().then(say("promise 2"));
  });
}

void await_against_then(tl::Loop& /*loop*/) {
  tl::spawn([]() -> tl::Promise<void> {
    co_await resolved();
    log("after await");
  });
  resolved().then(say("then 1")).then(say("then 2")).then(say("then 3"));
}

void returning_a_promise(tl::Loop& /*loop*/) {
  resolved().then(resolved).then(say("adopted"));
  resolved().then(say("then 1")).then(say("then 2")).then(say("then 3")).then(say("then 4"));
}

void timeout_against_immediate(tl::Loop& loop) {
  loop.post([&loop] {
    loop.set_timeout(say("timeout"));
    loop.set_immediate(say("immediate"));
    resolved().then(say("promise"));
    loop.next_tick(say("next tick"));
  });
}

void one_against_zero(tl::Loop& loop) {
  loop.set_timeout(say("1 ms"), 1ms);
  loop.set_timeout(say("0 ms"), 0ms);
}

void show(const char* title, void (*puzzle)(tl::Loop&)) {
  std::vector<std::vector<std::string>> columns;
  for (const tl::Profile profile : {tl::Profile::browser, tl::Profile::node, tl::Profile::node10}) {
    tl::Loop loop({.profile = profile, .clock = tl::Clock::simulated});
    output = {"[" + std::string(tl::to_string(profile)) + "]"};
    puzzle(loop);
    loop.run();
    columns.push_back(output);
  }
  std::printf("%s\n", title);
  for (std::size_t row = 0; row < output.size(); ++row) {
    const auto& [browser, node, node10] =
        std::array{columns[0][row], columns[1][row], columns[2][row]};
    const bool differs = row > 0 && (browser != node || node != node10);
    std::printf("%c %-16s%-16s%s\n", differs ? '*' : ' ', browser.c_str(), node.c_str(),
                node10.c_str());
  }
  std::printf("\n");
}

}  // namespace

int main() {
  show("A script, a timeout and a promise", script_timeout_promise);
  show("Two timers, each with a promise", two_timers);
  show("An await against a chain of then", await_against_then);
  show("A handler that returns a promise", returning_a_promise);
  show("A timeout against an immediate, inside a task", timeout_against_immediate);
  show("A delay of 1 ms, then one of 0", one_against_zero);
  std::printf("* marks where the profiles differ.\n");
}
