// Races with a pool job on purpose, to show that a run under ThreadSanitizer can fail.
#include <atomic>
#include <tickloop/tickloop.hpp>

int main() {
  tickloop::Loop loop;
  tickloop::Io io(loop);
  static volatile int shared = 0;
  std::atomic<bool> written = false;
  io.offload([&written] {
    shared = 1;
    written.store(true, std::memory_order_relaxed);
  });
  while (!written.load(std::memory_order_relaxed)) {
  }
  shared = 2;
  loop.run();
  return shared;
}
