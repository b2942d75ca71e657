// A game's own loop at 60 Hz. Each frame it steps its particles with a `parallel_for`, and gives
// tickloop 2 ms to load a level. Usage: example-frame-loop [FOLDER]
#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <tickloop/tbb.hpp>
#include <tickloop/tickloop.hpp>
#include <vector>

namespace tl = tickloop;
using namespace std::chrono_literals;

namespace {

struct Level {
  std::size_t assets = 0;
  std::size_t failures = 0;
  std::size_t lines = 0;
};

std::size_t decode(const std::string& bytes) {
  return static_cast<std::size_t>(std::ranges::count(bytes, '\n'));
}

/// Stands for work that must be done on the main thread, such as an upload to the GPU.
void upload(const tl::Loop& loop) {
  for (const tl::TimePoint end = loop.now() + 300us; loop.now() < end;) {
  }
}

tl::Promise<void> load(tl::Loop& loop, tl::Io& io, Level& level, std::filesystem::path path) {
  try {
    std::string bytes = co_await io.read_file(path);
    level.lines += co_await io.offload(decode, std::move(bytes));
    upload(loop);
    ++level.assets;
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::operation_canceled) throw;
    std::printf("%s\n", error.what());
    ++level.failures;
  }
}

void play(const std::filesystem::path& folder) {
  tbb::task_arena arena;
  tl::Loop loop;
  tl::Io io(loop, tl::pool_in_arena(arena));
  Level level;
  tl::Scope loading;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file())
      loading.spawn([&, path = entry.path()] { return load(loop, io, level, path); });
  }

  constexpr int most_frames = 600;
  const tl::Promise<void> loaded = loading.join();
  std::vector<float> heights(200'000, 100.0F);
  tl::Duration longest_slice{};
  tl::TimePoint next_frame = loop.now();
  int frames = 0;
  for (; !loaded.settled() && frames < most_frames; ++frames) {
    arena.execute([&] {
      tbb::parallel_for(std::size_t{0}, heights.size(),
                        [&](std::size_t index) { heights[index] *= 0.99F; });
    });
    const tl::TimePoint start = loop.now();
    loop.run_for(2ms, tl::WhenIdle::leave);
    longest_slice = std::max(longest_slice, loop.now() - start);
    std::this_thread::sleep_until(next_frame += 16'667us);
  }

  loading.cancel();  // Unloading the level ends whatever is still on its way.
  const tl::ShutdownReport report = loop.shutdown({.deadline = 1s});
  std::printf(
      "%zu assets with %zu lines in %d frames, %zu failed; the longest slice was %.2f ms; %s\n",
      level.assets, level.lines, frames, level.failures, tl::Milliseconds(longest_slice).count(),
      to_string(report).c_str());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    play(argc > 1 ? argv[1] : PROJECT_FOLDER "/runtime");
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "example-frame-loop: %s\n", error.what()));
    return 1;
  }
}
