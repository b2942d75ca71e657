// Races with a pool job on purpose, to show that a run under ThreadSanitizer can fail.
#include <atomic>
#include <tickloop/tickloop.hpp>

int main() {
  tickloop::Loop loop;
  tickloop::Io io(loop);
  static volatile int shared = 0;
  // The job lasts until both have written, or its end could order the two.
  std::atomic<int> writes = 0;
  const auto wait_for = [&writes](int count) {
    while (writes.load(std::memory_order_relaxed) < count) {
    }
  };
  io.offload([&] {
    shared = 1;
    writes.store(1, std::memory_order_relaxed);
    wait_for(2);
  });
  wait_for(1);
  shared = 2;
  writes.store(2, std::memory_order_relaxed);
  loop.run();
  return shared;
}
