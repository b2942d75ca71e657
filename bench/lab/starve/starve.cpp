#include "lab/starve/starve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "lab/choices.hpp"
#include "lab/scratch_file.hpp"
#include "lab/session.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;

constexpr tl::Duration calm = 80ms;

/// Steady work of each kind. Lag counts from when it was planned, so what a stall kept from even
/// starting shows too.
class Probes {
 public:
  Probes(tl::Loop& loop, tl::Io& io, tl::TimePoint end, StarveVariant& variant)
      : loop_(loop), io_(io), start_(loop.now()), end_(end), variant_(variant) {
    tick(start_ + period_, 0);
    frame(start_);
  }

 private:
  void tick(tl::TimePoint planned, int count) {
    if (planned > end_ || interrupted()) return;
    loop_.at(planned, [this, planned, count] {
      record("timer", planned);
      loop_.post([this, planned] { record("task", planned); });
      if (count % 2 == 0) read_and_parse(planned);
      tick(planned + period_, count + 1);
    });
  }

  tl::Promise<void> read_and_parse(tl::TimePoint planned) {
    std::string text = co_await io_.read_file(file_.path());
    co_await io_.offload([](const std::string& content) { return content.size(); },
                         std::move(text));
    record("io", planned);
  }

  void frame(tl::TimePoint previous) {
    if (previous > end_ || interrupted()) return;
    loop_.request_animation_frame([this, previous](tl::TimePoint time) {
      const auto period = tl::Delay(1s / loop_.options().frame_rate).length();
      if (previous != start_) {
        for (tl::TimePoint due = previous + period; due <= time; due += period)
          record("frame", due);
      }
      frame(time);
    });
  }

  void record(const char* probe, tl::TimePoint planned) {
    const tl::Duration lag = loop_.now() - planned;
    LagSeries& series = variant_.probes[probe];
    series.lag_ns.record(lag);
    series.timeline_ms.push_back(
        {tl::Milliseconds(planned - start_).count(), tl::Milliseconds(lag).count()});
  }

  tl::Loop& loop_;
  tl::Io& io_;
  tl::TimePoint start_;
  tl::TimePoint end_;
  tl::Duration period_ = std::max<tl::Duration>(2ms, (end_ - start_) / 400);
  StarveVariant& variant_;
  ScratchFile file_{std::string(4096, 'x')};
};

/// The first report of each cause, and of those that name a victim if there are any.
std::vector<std::string> diagnosis_from(std::vector<tl::Report> reports) {
  std::vector<std::string> lines;
  std::set<tl::Cause> seen;
  for (const bool any : {false, true}) {
    for (tl::Report& report : reports) {
      report.suppressed = 0;
      if ((any || (report.victim && !report.ongoing)) && seen.insert(report.cause).second)
        lines.push_back(tl::to_string(report));
    }
  }
  return lines;
}

StarveVariant run_variant(const char* name, tl::LoopOptions options, void (*work)(Stage&),
                          tl::Duration intensity, std::string* trace) {
  StarveVariant variant{name};
  tl::Loop loop(options);
  const tl::WorkerPool pool;
  tl::Io io(loop, pool);
  tl::Io spare_io(loop, tl::WorkerPool({.cpu_threads = pool.cpu_threads() + 1}));
  const tl::Monitor monitor(loop, {.threshold = std::clamp<tl::Duration>(intensity / 2, 5ms, 50ms),
                                   .on_report = [](const tl::Report& /*report*/) {},
                                   .trace_events = trace == nullptr ? 0U : 1U << 18,
                                   .stacks = tl::stack_sampler()});

  Stage stage{loop, io, pool.cpu_threads(), spare_io, loop.now() + calm + intensity};
  const Probes probes(loop, io, stage.end + calm, variant);
  if (work != nullptr) loop.after(calm, [&] { work(stage); });
  loop.run();

  for (auto& [probe, series] : variant.probes) std::ranges::sort(series.timeline_ms);
  variant.diagnosis = diagnosis_from(monitor.snapshot().reports);
  if (trace != nullptr) {
    std::ostringstream text;
    monitor.write_trace(text);
    *trace = std::move(text).str();
  }
  return variant;
}

}  // namespace

StarveRun run_scenario(const Scenario& scenario, const std::string& profile, tl::Duration intensity,
                       std::string* trace) {
  show_progress(
      fmt::format("{} for {}", scenario.name, show_time(static_cast<double>(intensity.count()))));
  StarveRun run{std::string(scenario.name), std::string(scenario.description),
                std::string(scenario.remedy), profile, intensity.count()};
  const tl::LoopOptions plain{.profile = profiles.at(profile)};
  tl::LoopOptions remedied = scenario.remedy_options;
  remedied.profile = plain.profile;
  run.variants.push_back(run_variant("baseline", plain, nullptr, intensity, {}));
  if (!interrupted())
    run.variants.push_back(run_variant("starved", plain, scenario.starve, intensity, trace));
  if (!interrupted())
    run.variants.push_back(run_variant("remedy", remedied, scenario.behave, intensity, {}));
  return run;
}

}  // namespace tickloop::lab
