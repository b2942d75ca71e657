#include "lab/stress/generators.hpp"

#include <sys/prctl.h>

#include <thread>

#include "lab/cpu_time.hpp"
#include "lab/session.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

/// Sleeps most of the way and spins the rest. Returns the time.
tl::TimePoint wait_until(tl::TimePoint time, bool shares_cpu) {
  tl::TimePoint now = SteadyClock::now();
  for (; now < time && !interrupted(); now = SteadyClock::now()) {
    if (time - now > 150us) {
      std::this_thread::sleep_for(std::min<tl::Duration>(time - now - 100us, 50ms));
    } else if (shares_cpu) {
      std::this_thread::yield();  // Or the others would wait for the end of this thread's time
                                  // slice.
    }
  }
  return now;
}

}  // namespace

Offer produce(const StressOptions& options, Schedule& plan, std::size_t stream, tl::TimePoint end,
              Conduit& conduit, bool shares_cpu) {
  prctl(PR_SET_TIMERSLACK, 1UL);
  const bool closed_loop = options.closed_loop();
  Schedule schedule = plan;  // A copy, which shares no cache line with another producer's.
  Offer offer;
  while (schedule.planned() < end) {
    const tl::TimePoint now = wait_until(schedule.planned(), shares_cpu);
    // A generator that is only a little behind still sends all that it planned.
    if (now >= end + (closed_loop ? 0ms : 20ms) || interrupted()) break;
    const tl::TimePoint planned = closed_loop ? now : schedule.planned();
    const bool accepted = conduit.send(stream, planned, now, schedule.take_number());
    if (closed_loop && !accepted) {
      std::this_thread::yield();
      continue;
    }
    ++offer.offered;
    if (closed_loop) continue;
    if (!accepted) ++offer.rejected;
    offer.lag_ns.record(now - planned);
    schedule.advance();
  }
  plan = schedule;
  conduit.finish();
  offer.thread_cpu_ns = thread_cpu_ns();
  return offer;
}

LoopGenerator::LoopGenerator(tl::Loop& loop, tl::Io& io, const StressOptions& options,
                             std::string source, Schedule& schedule, std::size_t stream,
                             Tally& tally)
    : loop_(loop),
      io_(io),
      options_(options),
      source_(std::move(source)),
      schedule_(schedule),
      stream_(stream),
      tally_(tally),
      payload_(static_cast<std::size_t>(options.payload_bytes), 'x') {
  if (source_ == "files") file_.emplace(payload_);
  if (source_ == "network") {
    network_.emplace(io, tl::NetworkOptions{.seed = options.seed,
                                            .link = {.latency = tl::Latency::fixed(50us)}});
    network_->add_host("client");
    network_->add_host("server");
    network_->serve("server", [](std::string request) { return request; });
  }
  loop_.at(tally_.start() - (source_ == "timers" && !options.closed_loop() ? 2ms : 0ms),
           [this] { send_what_is_due(); });
}

void LoopGenerator::send_what_is_due() {
  if (options_.closed_loop()) {
    constexpr std::int64_t window = 64;
    for (tl::TimePoint now = loop_.now();
         in_flight_ < std::min(window, options_.capacity) && now < tally_.end() && !interrupted();
         now = loop_.now())
      send(now, now);
    return;
  }
  // A timer is set ahead of its time, so that its latency is its lateness.
  const tl::Duration lead = source_ == "timers" ? 2ms : 0ms;
  constexpr int most_at_once = 256;
  for (int count = 0; count < most_at_once && schedule_.planned() < tally_.end();
       ++count, schedule_.advance()) {
    const tl::TimePoint now = loop_.now();
    if (schedule_.planned() > now + lead) break;
    offer_.lag_ns.record(now - schedule_.planned());
    send(schedule_.planned(), now);
  }
  const tl::TimePoint now = loop_.now();
  if (schedule_.planned() >= tally_.end() || now >= tally_.end() + 20ms || interrupted()) return;
  loop_.at(std::min(schedule_.planned() - lead / 2, now + 50ms), [this] { send_what_is_due(); });
}

void LoopGenerator::send(tl::TimePoint planned, tl::TimePoint now) {
  const Message message{planned, std::max(planned, now),
                        static_cast<std::uint32_t>(offer_.offered - offer_.rejected),
                        static_cast<std::uint32_t>(stream_)};
  const auto arrive = [this, message] { receive(message); };
  ++offer_.offered;
  if (in_flight_ >= options_.capacity) {
    ++offer_.rejected;
    return;
  }
  ++in_flight_;
  if (source_ == "timers") {
    loop_.at(planned, arrive);
  } else if (file_) {
    io_.read_file(file_->path()).then(arrive);
  } else if (network_) {
    network_->fetch("client", "server", payload_, {.timeout = tl::Duration::max()}).then(arrive);
  } else {
    const auto job = [work = tl::Duration(options_.work_ns),
                      cutoff = tally_.cutoff()](const std::string& /*payload*/) {
      if (work > 0ns && SteadyClock::now() < cutoff && !interrupted()) spin_for(work);
    };
    io_.offload(job, payload_).then(arrive);
  }
}

void LoopGenerator::receive(const Message& message) {
  --in_flight_;
  if (source_ == "timers") {
    tally_.receive(message);
  } else {
    tally_.receive_unordered(message, source_ == "cpu");
  }
  if (options_.closed_loop()) send_what_is_due();
}

}  // namespace tickloop::lab
