#include "tickloop/seeds.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string_view>
#include <thread>

#include "loop/loop_parts.hpp"
#include "monitor/json.hpp"

namespace tickloop {
namespace detail {
namespace {

using FaultNumbers = std::set<std::size_t>;
using Events = std::vector<ReplayEvent>;

struct SeedRun {
  std::optional<std::string> failure;
  /// The faults that began, by number.
  std::map<std::size_t, std::string> faults;
  Events events;
};

std::string_view variable(const char* name) {
  const char* value =
      std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only a concurrent setenv could harm it
  return value != nullptr ? value : "";
}

std::uint64_t whole_number(std::string_view text, const char* name) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end())
    throw std::invalid_argument("tickloop: " + std::string(name) +
                                " is not a whole number: " + std::string(text));
  return number;
}

std::optional<FaultNumbers> faults_of_the_environment() {
  std::string_view rest = variable("TICKLOOP_FAULTS");
  if (rest.empty()) return std::nullopt;
  FaultNumbers numbers;
  while (!rest.empty() && rest != "none") {
    const std::string_view word = rest.substr(0, rest.find(','));
    numbers.insert(whole_number(word, "a part of TICKLOOP_FAULTS"));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return numbers;
}

std::string first_difference(const Events& first, const Events& second) {
  const auto [one, other] = std::ranges::mismatch(first, second);
  if (one == first.end() && other == second.end()) return {};
  const auto show = [](Events::const_iterator event, const Events& all) {
    if (event == all.end()) return std::string("the end");
    return event->text + " (" + event->track + ", at " +
           std::to_string(event->time.time_since_epoch() / 1us) + " us)";
  };
  return "two runs differ at event " + std::to_string(one - first.begin() + 1) + ": first " +
         show(one, first) + ", and then " + show(other, second);
}

void write_trace(const Events& events, const std::filesystem::path& path) {
  std::map<std::string, std::size_t> tracks;
  errno = 0;
  std::ofstream file(path);
  file
      << R"({"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"simulation"}})";
  for (const ReplayEvent& event : events) {
    const auto [track, is_new] = tracks.try_emplace(event.track, tracks.size() + 1);
    const std::string place = R"(,"pid":1,"tid":)" + std::to_string(track->second) + "}";
    if (is_new)
      file << ",\n"
           << R"({"ph":"M","name":"thread_name","args":{"name":)" << json_string(event.track) << "}"
           << place;
    file << ",\n"
         << R"({"ph":"i","s":"t","name":)" << json_string(event.text) << R"(,"ts":)"
         << std::to_string(event.time.time_since_epoch() / 1us) << place;
  }
  file << "]}\n";
  file.close();
  if (!file) throw os_error(errno != 0 ? errno : EIO, "write the trace \"" + path.native() + '"');
}

class SeedSearch {
 public:
  SeedSearch(SeedOptions options, const std::function<void(Loop&)>& body)
      : options_(std::move(options)), body_(body) {
    if (options_.count == 0)
      throw std::invalid_argument("tickloop: a search over no seeds would test nothing");
    if (current_context != nullptr) misuse("this thread already has a Loop");
    if (const std::string_view seed = variable("TICKLOOP_SEED"); !seed.empty()) {
      options_.first = whole_number(seed, "TICKLOOP_SEED");
      options_.count = 1;
    }
    lowest_failure_ = options_.count;
  }

  void search() {
    const std::size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
    {
      std::vector<std::jthread> others(
          std::min<std::uint64_t>(options_.threads != 0 ? options_.threads : cores,
                                  options_.count) -
          1);
      for (std::jthread& other : others) other = std::jthread([this] { work(); });
      work();
    }
    if (error_) std::rethrow_exception(error_);
    if (failed_.failure) report(options_.first + lowest_failure_);
  }

 private:
  SeedRun run(std::uint64_t seed, const std::optional<FaultNumbers>& chosen, bool records) const {
    LoopOptions settings = options_.loop;
    settings.clock = Clock::simulated;
    settings.seed = seed;
    Loop loop(settings);
    Replay& replay = parts_of(loop).core.replay;
    replay.chosen_faults = chosen;
    if (records) replay.events.emplace();
    SeedRun result;
    try {
      body_(loop);
    } catch (const std::exception& error) {
      result.failure = error.what();
    } catch (...) {
      result.failure = "something that is not a std::exception was thrown";
    }
    for (std::size_t number = 1; result.failure && number <= replay.faults.size(); ++number) {
      const auto& [start, text] = replay.faults[number - 1];
      if (start <= loop.now() && (!chosen || chosen->contains(number)))
        result.faults[number] = text;
    }
    result.events = std::exchange(replay.events, std::nullopt).value_or(Events());
    return result;
  }

  // Seeds are taken in order, so the search tries every seed below a failing one.
  void work() noexcept {
    try {
      for (std::uint64_t index = next_++; index < lowest_failure_; index = next_++) try_seed(index);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      error_ = std::current_exception();
      lowest_failure_ = 0;
    }
  }

  void try_seed(std::uint64_t index) {
    SeedRun result = run(options_.first + index, chosen_, options_.check_replay);
    if (options_.check_replay && !result.failure) {
      const SeedRun again = run(options_.first + index, chosen_, true);
      const std::string difference = first_difference(result.events, again.events);
      result.failure = !difference.empty() ? difference : again.failure;
    }
    if (!result.failure) return;
    const std::scoped_lock lock(mutex_);
    if (index >= lowest_failure_) return;
    lowest_failure_ = index;
    failed_ = std::move(result);
  }

  /// Removes one fault at a time, until the failure needs every remaining fault.
  void shrink(std::uint64_t seed) {
    for (bool shrank = true; std::exchange(shrank, false);) {
      for (const auto& [candidate, text] : std::map(failed_.faults)) {
        FaultNumbers rest;
        for (const auto& [number, same] : failed_.faults) rest.insert(number);
        if (rest.erase(candidate) == 0) continue;
        SeedRun smaller = run(seed, rest, false);
        if (!smaller.failure) continue;
        failed_ = std::move(smaller);
        chosen_ = std::move(rest);
        shrank = true;
      }
    }
  }

  [[noreturn]] void report(std::uint64_t seed) {
    if (options_.shrink) shrink(seed);
    std::string text = failed_.failure.value_or("");
    if (!failed_.faults.empty())
      text += options_.shrink ? "\nIt needs these faults:" : "\nThese faults came before:";
    for (const auto& [number, fault] : failed_.faults)
      text += "\n  " + std::to_string(number) + ". " + fault;
    if (!options_.trace.empty()) {
      try {
        write_trace(failed_.events.empty() ? run(seed, chosen_, true).events : failed_.events,
                    options_.trace);
        text += "\nIts trace is in " + options_.trace.native();
      } catch (const std::system_error& error) {
        text += std::string("\nCannot ") + error.what();
      }
    }
    std::string numbers;
    for (const std::size_t number : chosen_.value_or(FaultNumbers()))
      numbers += (numbers.empty() ? "" : ",") + std::to_string(number);
    throw SeedFailure(seed, text, chosen_ && numbers.empty() ? "none" : numbers);
  }

  SeedOptions options_;
  const std::function<void(Loop&)>& body_;
  std::optional<FaultNumbers> chosen_ = faults_of_the_environment();
  /// Both are offsets from the first seed.
  std::atomic<std::uint64_t> next_{0};
  std::atomic<std::uint64_t> lowest_failure_{0};
  std::mutex mutex_;
  SeedRun failed_;
  std::exception_ptr error_;
};

}  // namespace

void run_seeds(const SeedOptions& options, const std::function<void(Loop&)>& body) {
  SeedSearch(options, body).search();
}

}  // namespace detail

SeedFailure::SeedFailure(std::uint64_t failed_seed, const std::string& failure,
                         const std::string& faults)
    : std::runtime_error("seed " + std::to_string(failed_seed) + " failed: " + failure +
                         "\nTo run it alone, set TICKLOOP_SEED=" + std::to_string(failed_seed) +
                         (faults.empty() ? "" : " TICKLOOP_FAULTS=" + faults)),
      seed(failed_seed) {}

}  // namespace tickloop
