#include "lab/stress/tally.hpp"

#include <algorithm>

#include "lab/session.hpp"

namespace lab {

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
  std::uint64_t& next = streams_[message.stream].next;
  if (message.sequence != next) ++run_.misordered;
  next = message.sequence + 1U;
  complete(message, tl::Duration(run_.options.work_ns));
}

void Tally::receive_unordered(const Message& message, bool work_done) {
  Stream& stream = streams_[message.stream];
  const std::uint64_t place = message.sequence - stream.next;
  if (message.sequence >= stream.next && place >= stream.ahead.size())
    stream.ahead.resize(place + 1);
  if (message.sequence < stream.next || std::exchange(stream.ahead[place], true)) ++run_.misordered;
  for (; !stream.ahead.empty() && stream.ahead.front(); ++stream.next) stream.ahead.pop_front();
  complete(message, tl::Duration(work_done ? 0 : run_.options.work_ns));
}

void Tally::complete(const Message& message, tl::Duration work) {
  const tl::TimePoint time = now();
  const auto window = static_cast<std::size_t>(
      std::max(static_cast<double>((message.planned - start_).count()) * windows_per_ns_, 0.0));
  windows_[std::min(window, windows_.size() - 1)].record(time - message.planned);
  run_.uncorrected_ns.record(time - message.sent);
  if (time > cutoff_ || interrupted()) {
    ++run_.still_queued;
    return;
  }
  ++run_.completed;
  last_completion_ = time;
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

}  // namespace lab
