#include <cstdio>
#include <tickloop/tickloop.hpp>

namespace tl = tickloop;

extern "C" void use_own_loop() {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}});
  loop.sender().post([&] { return tl::all(io.offload([] {}), io.stat(".")); });
  loop.run();
  loop.weak_sender().post([] {});
}

extern "C" void use_hosts_loop(tl::Loop& loop) {
  loop.post(
      [] { return tl::sleep_for(std::chrono::milliseconds(1)).then([] { std::puts("ran"); }); });
}
