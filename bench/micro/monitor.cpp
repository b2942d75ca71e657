// What a Monitor and a Local cost a busy loop that serves requests.
#include <optional>

#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t clients = 50;
constexpr std::int64_t requests_each = 40;

/// A fixed number of dependent steps, so that time lost to a monitor does not count as work.
void compute(std::int64_t steps) {
  std::uint64_t hash = 1;
  for (std::int64_t step = 0; step < steps; ++step) {
    hash = hash * 6'364'136'223'846'793'005 + 1;
    benchmark::DoNotOptimize(hash);
  }
}

std::int64_t steps_in(tl::Duration length) {
  constexpr std::int64_t trial = 20'000'000;
  static const std::int64_t trial_ns = [] {
    const std::int64_t before = thread_cpu_ns();
    compute(trial);
    return thread_cpu_ns() - before;
  }();
  return length.count() * trial / trial_ns;
}

tl::Promise<void> look_up(std::int64_t steps) {
  co_await tl::yield();
  compute(steps);
}

tl::Promise<void> handle(std::int64_t steps) { co_await look_up(steps); }

tl::Promise<void> serve_client(std::int64_t steps, const tl::Local<std::int64_t>* id,
                               std::int64_t& done) {
  const auto start = [steps] { return handle(steps); };
  for (std::int64_t count = 0; count < requests_each; ++count, ++done) {
    const tl::Promise<void> request = id != nullptr ? id->run(done, start) : start();
    co_await request;
  }
}

struct RequestSettings {
  std::optional<tl::Duration> threshold;
  bool has_local = false;
};

void serve_requests(State& state, tl::Duration work, const RequestSettings& settings) {
  const std::int64_t steps = steps_in(work);
  const tl::Local<std::int64_t> id;
  Tickloop subject;
  std::optional<tl::Monitor> monitor;
  if (settings.threshold)
    monitor.emplace(subject.loop,
                    tl::MonitorOptions{.threshold = *settings.threshold,
                                       .on_report = [](const tl::Report& /*report*/) {}});
  measure(state, clients * requests_each, [&] {
    std::int64_t done = 0;
    for (std::int64_t client = 0; client < clients; ++client)
      serve_client(steps, settings.has_local ? &id : nullptr, done);
    subject.run();
    return done;
  });
}

bool add_requests(const std::string& name, tl::Duration work) {
  const auto with = [&](const char* subject, RequestSettings settings) {
    return add(name + "/" + subject, [=](State& state) { serve_requests(state, work, settings); });
  };
  return with("plain", {}) && with("tickloop_monitor", {50ms}) &&
         with("tickloop_monitor_200us", {200us}) && with("tickloop_local", {.has_local = true});
}

const bool monitor_added = add_requests("requests_1us", 1us) && add_requests("requests_5us", 5us) &&
                           add_requests("requests_50us", 50us);

}  // namespace
}  // namespace bench
