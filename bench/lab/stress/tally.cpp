#include "lab/stress/tally.hpp"

#include <algorithm>

#include "lab/session.hpp"

namespace tickloop::lab {

using namespace std::chrono_literals;

void spin_for(tl::Duration length) {
  if (length == 0ns) return;
  for (const auto end = std::chrono::steady_clock::now() + length;
       std::chrono::steady_clock::now() < end;) {
  }
}

Tally::Tally(StressRun& run, tl::Duration length, std::size_t windows, std::size_t streams,
             tl::Loop* simulated)
    : run_(run),
      simulated_(simulated),
      streams_(streams),
      windows_(windows),
      windows_per_ns_(static_cast<double>(windows) / static_cast<double>(length.count())),
      start_(now() + 5ms + streams * 100us),  // Time for the producers to start.
      end_(start_ + length),
      cutoff_(end_ + 250ms),
      next_stall_(run.options.stall_ns > 0
                      ? start_ + std::clamp<tl::Duration>(
                                     (length - tl::Duration(run.options.stall_ns)) / 2, 0ms, 500ms)
                      : tl::TimePoint::max()),
      last_completion_(start_) {}

void Tally::receive(const Message& message) {
  check_order(message);
  const tl::TimePoint time = now();
  complete(message, time, is_in_time(time), tl::Duration(run_.options.work_ns));
}

void Tally::receive_unordered(const Message& message, bool work_done) {
  Stream& stream = streams_[message.stream];
  const std::uint32_t place = message.sequence - stream.next;
  const bool is_past = static_cast<std::int32_t>(place) < 0;
  if (!is_past && place >= stream.ahead.size()) stream.ahead.resize(place + 1);
  if (is_past || std::exchange(stream.ahead[place], true)) ++run_.misordered;
  for (; !stream.ahead.empty() && stream.ahead.front(); ++stream.next) stream.ahead.pop_front();
  const tl::TimePoint time = now();
  complete(message, time, is_in_time(time), tl::Duration(work_done ? 0 : run_.options.work_ns));
}

void Tally::check_order(const Message& message) {
  if (std::exchange(streams_[message.stream].next, message.sequence + 1) != message.sequence)
    ++run_.misordered;
}

bool Tally::is_in_time(tl::TimePoint time) const { return time <= cutoff_ && !interrupted(); }

void Tally::complete(const Message& message, tl::TimePoint time, bool in_time, tl::Duration work) {
  const auto index = static_cast<std::size_t>(
      std::max(static_cast<double>((message.planned - start_).count()) * windows_per_ns_, 0.0));
  WindowTally& window = windows_[std::min(index, windows_.size() - 1)];
  window.latency_ns.record(time - message.planned);
  window.raw_ns.record(time - message.sent);
  if (!in_time) {
    ++run_.still_queued;
    return;
  }
  ++run_.completed;
  last_completion_ = time;
  working_time_ += work;
  spend(work);
  if (time >= next_stall_) {
    next_stall_ += 1s;
    spend(tl::Duration(run_.options.stall_ns));
  }
}

void Tally::spend(tl::Duration length) const {
  if (simulated_ != nullptr) {
    simulated_->advance(length);
  } else {
    spin_for(length);
  }
}

}  // namespace tickloop::lab
