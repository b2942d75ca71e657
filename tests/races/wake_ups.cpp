// Hunts lost wake-ups on real threads, because the scheduler cannot see a missing fence.
// Usage: PROGRAM ROUNDS
//
// Each round makes one post land just as the consumer goes to sleep. Before it announces sleep, the
// consumer writes to cache lines that the producer holds, so that the announcement queues behind
// slow stores: without the fence, its second look then passes it.
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <tickloop/random.hpp>

#include "inbox/mailbox.hpp"

namespace tickloop::detail {
void release_pages(void*, std::size_t) noexcept {}
bool thread_may_wait() noexcept { return true; }
}  // namespace tickloop::detail

namespace {

namespace tl = tickloop;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct alignas(128) Line {
  std::atomic<long> value{0};
};

Line round_begun;
Line round_done;
std::array<Line, 24> ballast;

void touch_ballast(long round) {
  for (Line& line : ballast) line.value.store(round, std::memory_order_relaxed);
}

void dawdle(std::uint64_t steps) {
  for (; steps > 0; --steps) std::atomic_signal_fence(std::memory_order_seq_cst);
}

/// False after two seconds.
bool wait_for(const Line& line, long round) {
  for (const auto start = Clock::now(); line.value.load(std::memory_order_acquire) != round;) {
    if (Clock::now() - start > 2s) return false;
    if (Clock::now() - start > 200us) std::this_thread::sleep_for(10us);
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (!tl::detail::has_second_cpu()) return 77;
  const long rounds = argc > 1 ? std::stol(argv[1]) : 100'000;
  const auto mailbox = std::make_shared<tl::detail::Mailbox>(100);
  tl::detail::Inbox& inbox = mailbox->posts;
  const std::jthread producer([&] {
    tl::Random random(1);
    for (long round = 1; round <= rounds; ++round) {
      touch_ballast(round);
      round_begun.value.store(round, std::memory_order_release);
      dawdle(random.below(1500));
      const auto finish = [round] { round_done.value.store(round, std::memory_order_release); };
      inbox.post(tl::detail::TaskInit(finish), {}, tl::detail::Admission::wait_if_full);
      if (wait_for(round_done, round)) continue;
      std::printf("round %ld: a wake-up was lost\n", round);
      static_cast<void>(std::fflush(stdout));
      std::_Exit(1);
    }
  });
  for (long round = 1; round <= rounds; ++round) {
    while (!wait_for(round_begun, round)) {
    }
    while (!inbox.has_task()) {
      touch_ballast(round);
      mailbox->parker.park([&] { return inbox.has_task(); },
                           [&] { return mailbox->sleep_limit(tl::detail::never); });
    }
    inbox.take().run();
  }
  std::printf("%ld rounds passed\n", rounds);
}
