#include "stalls.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>
#include <tickloop/sleep.hpp>

namespace BUILD {
namespace {

using namespace std::chrono_literals;

/// Keeps the compiler from dropping the code that made `result`, or jumping to the call before it.
[[gnu::always_inline]] inline void keep(const auto& result) {
  asm volatile("" : : "r"(&result) : "memory");
}

// clang-format off
[[gnu::noinline]] void computes(Stall& stall) {
  stall.guilty_line = __LINE__; while (!stall.is_over) {}
}
[[gnu::always_inline]] inline void inlined(Stall& stall) {
  stall.guilty_line = __LINE__; while (!stall.is_over) {}
}
[[gnu::noinline]] void has_inlined(Stall& stall) { inlined(stall); }
[[gnu::noinline]] void reads_the_clock(Stall& stall) {
  stall.guilty_line = __LINE__; while (!stall.is_over) { timespec time; clock_gettime(CLOCK_MONOTONIC, &time); }
}
[[gnu::noinline]] void sorts(Stall& stall) {
  std::vector<std::string> words(1000, "a word that is too long to be stored in place");
  stall.guilty_line = __LINE__; while (!stall.is_over) std::ranges::sort(words);
}
[[gnu::noinline]] void sleeps(Stall& stall) {
  stall.guilty_line = __LINE__; while (!stall.is_over) std::this_thread::sleep_for(20ms);
}
[[gnu::noinline]] void locks(Stall& stall) {
  stall.guilty_line = __LINE__; const std::scoped_lock lock(stall.mutex);
}
[[gnu::noinline]] void reads(Stall& stall) {
  std::array<char, 100'000> room;
  stall.guilty_line = __LINE__; keep(read(stall.pipe, room.data(), room.size()));
}
// clang-format on

[[gnu::noinline]] void middle(void (*run)(Stall&), Stall& stall) {
  run(stall);
  keep(stall);
}

tickloop::Promise<void> handle(void (*run)(Stall&), Stall& stall) {
  co_await tickloop::yield();
  middle(run, stall);
}

}  // namespace

StallBuild build() {
  return {{{"computes", computes, false},
           {"inlined", has_inlined, false},
           {"reads_the_clock", reads_the_clock, false},
           {"sorts", sorts, false},
           {"sleeps", sleeps, true},
           {"locks", locks, true},
           {"reads", reads, true}},
          handle};
}

}  // namespace BUILD
