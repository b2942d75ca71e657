// Reads files, counts their words on the pool and fetches from a simulated network, while an
// interval ticks. Usage: example-tour [FILE...]
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <string>
#include <tickloop/tickloop.hpp>
#include <vector>

namespace tl = tickloop;
using namespace std::chrono_literals;

namespace {

class Journal {
 public:
  explicit Journal(tl::Loop& loop) : loop_(loop), start_(loop.now()) {
    std::printf("%9s  %-7s %-18s %s\n", "time", "queue", "work done by", "event");
  }

  void print(const std::string& worker, const std::string& event) const {
    const std::string queue(tl::to_string(loop_.current_source()));
    std::printf("%6.2f ms  %-7s %-18s %s\n", tl::Milliseconds(loop_.now() - start_).count(),
                queue.c_str(), worker.c_str(), event.c_str());
  }

 private:
  tl::Loop& loop_;
  tl::TimePoint start_;
};

struct Count {
  long words;
  pid_t thread;
};

Count count_words(const std::string& text) {
  std::istringstream stream(text);
  return {std::distance(std::istream_iterator<std::string>(stream), {}), gettid()};
}

/// Gives the number of words, or rejects if the file cannot be read.
tl::Promise<long> study(tl::Io& io, const Journal& journal, std::filesystem::path path) {
  const std::string name = path.filename();
  try {
    std::string text = co_await io.read_file(path);
    journal.print("file thread", "read " + name + ": " + std::to_string(text.size()) + " bytes");
    const Count count = co_await io.offload(count_words, std::move(text));
    journal.print("CPU thread " + std::to_string(count.thread),
                  name + " has " + std::to_string(count.words) + " words");
    co_return count.words;
  } catch (const std::system_error& error) {
    journal.print("file thread", error.what());
    throw;
  }
}

tl::Promise<void> ask(tl::SimulatedNetwork& network, const Journal& journal, std::string request) {
  const std::string reply = co_await network.fetch("laptop", "api", request);
  journal.print("timer thread", "fetch " + request + ": " + reply);
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::filesystem::path> paths(argv + 1, argv + argc);
  if (paths.empty()) {
    const std::filesystem::path project = PROJECT_FOLDER;
    paths = {project / "README.md", project / "CMakeLists.txt", project / "docs/architecture.md"};
  }

  tl::Loop loop;
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  network.add_host("laptop");
  network.add_host("api");
  network.serve("api", [](const std::string& request) { return "200 OK for " + request; });

  const Journal journal(loop);
  const tl::TimerId ticker = loop.set_interval([&] { journal.print("timer thread", "tick"); }, 5ms);
  loop.post([&] { journal.print("loop thread", "a task runs after all microtasks"); });
  loop.queue_microtask([&] { journal.print("loop thread", "a microtask runs after the script"); });

  std::vector<tl::Promise<long>> counts;
  counts.reserve(paths.size());
  for (const auto& path : paths) counts.push_back(study(io, journal, path));
  const auto fetches = tl::all(ask(network, journal, "/users"), ask(network, journal, "/orders"));
  const auto outcomes = std::get<0>(loop.run_until(tl::all(tl::all_settled(counts), fetches)));
  loop.clear_interval(ticker);

  long words = 0;
  int failures = 0;
  for (const tl::Settled<long>& outcome : outcomes) {
    words += outcome.value.value_or(0);
    failures += outcome.fulfilled() ? 0 : 1;
  }
  std::printf("%ld words in all; %d of %zu files could not be read\n", words, failures,
              paths.size());
  return failures == 0 ? 0 : 1;
}
