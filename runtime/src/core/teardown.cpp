#include "core/teardown.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/process.hpp"
#include "core/core.hpp"

namespace tickloop::detail {

Duration Teardown::run(Of what, Duration grace) noexcept {
  Resources& resources = current_core->resources;
  Teardown teardown(what);
  Teardown* const outer = std::exchange(resources.teardown, &teardown);
  teardown.deadline = later(teardown.began, grace);
  List<LoopResource> asked;
  while (true) {
    // This also visits resources that are attached during the round.
    while (!resources.all.empty()) {
      asked.push_back(resources.all.pop_front());
      asked.back().finish_writes(teardown);
    }
    resources.all.splice(teardown.to_ask_);
    if (!std::exchange(teardown.waits_, false)) break;
    // Sleep, because the loop's poller would consume events that the application's loop waits for.
    const Duration pause =
        std::clamp<Duration>((teardown.now - teardown.progressed_at_) / 4, 20us, 50ms);
    std::this_thread::sleep_until(
        std::min(std::chrono::steady_clock::now() + pause, teardown.deadline));
    teardown.now = std::chrono::steady_clock::now();
  }
  asked.splice(resources.all);
  resources.all.splice(asked);
  resources.teardown = outer;
  teardown.losses.report();
  if (what == Of::loop) resources.refused_writes.report();
  return teardown.deadline == never ? grace
                                    : std::max(teardown.deadline - teardown.now, Duration::zero());
}

void finish_writes_if_exiting() noexcept {
  if (current_core == nullptr || !process_is_exiting()) return;
  Duration& grace = current_core->resources.grace;
  grace = Teardown::run(Teardown::Of::loop, grace);
}

void tear_down_at_exit() noexcept {
  [[maybe_unused]] static const int registered = std::atexit(finish_writes_if_exiting);
  watch_for_exit();
  current_core->resources.watches_for_exit = false;
}

Losses* unheard_losses() noexcept {
  Teardown* teardown = current_core != nullptr ? current_core->resources.teardown : nullptr;
  const bool is_reported_otherwise =
      teardown == nullptr || teardown->of == Teardown::Of::shutdown ||
      (teardown->of == Teardown::Of::io && current_core->dispatcher.running);
  return is_reported_otherwise ? nullptr : &teardown->losses;
}

}  // namespace tickloop::detail
