#include "tickloop/seeds.hpp"

#include <charconv>
#include <cstdlib>
#include <string_view>

namespace tickloop {

SeedFailure::SeedFailure(std::uint64_t failed_seed, const std::string& failure)
    : std::runtime_error("seed " + std::to_string(failed_seed) + " failed: " + failure +
                         "\nTo run it alone, set TICKLOOP_SEED=" + std::to_string(failed_seed)),
      seed(failed_seed) {}

void detail::run_seeds(const SeedOptions& options, const std::function<void(Loop&)>& body) {
  LoopOptions settings = options.loop;
  settings.clock = Clock::simulated;
  settings.seed = options.first;
  std::uint64_t count = options.count;
  if (count == 0)
    throw std::invalid_argument("tickloop: a search over no seeds would test nothing");

  // NOLINTNEXTLINE(concurrency-mt-unsafe): only a concurrent setenv could harm it
  if (const char* chosen = std::getenv("TICKLOOP_SEED"); chosen != nullptr && *chosen != '\0') {
    const std::string_view text = chosen;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), settings.seed);
    if (error != std::errc() || end != text.end())
      throw std::invalid_argument("tickloop: TICKLOOP_SEED is not a whole number: " +
                                  std::string(text));
    count = 1;
  }

  for (; count > 0; --count, ++settings.seed) {
    Loop loop(settings);
    try {
      body(loop);
    } catch (const std::exception& error) {
      throw SeedFailure(settings.seed, error.what());
    } catch (...) {
      throw SeedFailure(settings.seed, "something that is not a std::exception was thrown");
    }
  }
}

}  // namespace tickloop
