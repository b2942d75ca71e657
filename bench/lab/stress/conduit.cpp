#include "lab/stress/conduit.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;

constinit thread_local Conduit* consuming = nullptr;

/// No two markers have the same number, since one can stay in a queue until its next slice.
std::atomic<std::uint32_t> markers_made{0};

}  // namespace

void detail::deliver(const std::byte* bytes) {
  if (consuming == nullptr)
    abandon("a task ran outside its queue's run(). The lab needs run() to run them, on its thread");
  consuming->deliver(bytes);
}

std::size_t task_size_index(std::int64_t bytes) {
  return static_cast<std::size_t>(
      std::ranges::lower_bound(detail::task_sizes, static_cast<std::size_t>(bytes)) -
      detail::task_sizes.begin());
}

Conduit::Conduit(const StressOptions& options, const detail::AnyQueue& queue,
                 const Workload* workload, Tally& tally)
    : options_(options),
      queue_(queue),
      workload_(workload),
      start_(tally.start()),
      share_(static_cast<std::uint32_t>(
          std::max<std::int64_t>(options.capacity / options.producers, 1))),
      streams_(static_cast<std::size_t>(options.producers)),
      producing_(streams_.size()),
      first_marker_(markers_made),
      tally_(tally) {
  const std::size_t size = detail::task_sizes.at(task_size_index(options.payload_bytes));
  // The room at the end keeps two producers' buffers out of one cache line.
  for (Stream& stream : streams_) stream.task.resize(size + 128);
}

bool Conduit::send(std::size_t stream, TimePoint planned, TimePoint now, std::uint64_t number) {
  Stream& own = streams_[stream];
  const auto sequence = static_cast<std::uint32_t>(own.accepted);
  if (sequence - own.known_received >= share_) {
    own.known_received = own.received.load(std::memory_order_relaxed);
    // A queue that doubles tasks can deliver more than it was given.
    if (static_cast<std::int32_t>(sequence - own.known_received) >= std::int64_t{share_})
      return false;
  }
  if (workload_ != nullptr && workload_->fill) {
    or_abandon(workload_->name, "making a message",
               [&] { workload_->fill(&own.task[sizeof(detail::Stamp)], number); });
  }
  const auto planned_ns = static_cast<std::uint64_t>((planned - start_).count());
  const bool accepted = push(own.task, {planned_ns & 0xFFFF'FFFF'FFFF, stream & 0xFFFF, sequence,
                                        static_cast<float>((now - planned).count())});
  own.accepted += accepted ? 1 : 0;
  return accepted;
}

bool Conduit::push(std::vector<std::byte>& task, const detail::Stamp& stamp) {
  std::memcpy(task.data(), &stamp, sizeof stamp);
  return or_abandon(options_.subject, "push()",
                    [&] { return queue_.push(queue_.object.get(), task.data()); });
}

void Conduit::finish() {
  // Pairs with the load in `take_marker`, which then reads each stream's `accepted`.
  if (--producing_ != 0) return;
  // Markers would pile up in a slow queue, so a standstill is twice the time that its items take.
  Duration standstill = 1ms;
  TimePoint moved_at = std::chrono::steady_clock::now();
  std::pair<std::uint64_t, std::int64_t> progress(received(), -1);
  for (std::optional<std::uint32_t> number; closing_.load() != stopped;
       std::this_thread::sleep_for(1ms)) {
    const TimePoint now = std::chrono::steady_clock::now();
    const std::pair present(received(), last_marker_taken_.load());
    if (std::exchange(progress, present) != present) {
      const Duration gap = now - std::exchange(moved_at, now);
      standstill = present.second == number ? Duration::zero() : std::max(standstill, 2 * gap);
    }
    if (number && now - moved_at < standstill) continue;
    number = markers_made++;
    std::int64_t state = between_markers;
    if (!closing_.compare_exchange_strong(state, *number)) return;
    push(streams_[0].task, {.stream = marker_stream, .sequence = *number});
    state = *number;
    if (!closing_.compare_exchange_strong(state, between_markers)) return;
  }
}

std::uint64_t Conduit::received() const {
  std::uint64_t sum = 0;
  for (const Stream& stream : streams_) sum += stream.received.load(std::memory_order_relaxed);
  return sum;
}

void Conduit::consume() {
  const std::jthread watchdog([this](const std::stop_token& stop) { watch(stop); });
  consuming = this;
  or_abandon(options_.subject, "run()", [this] {
    while (!has_stopped_) queue_.run(queue_.object.get());
  });
  consuming = nullptr;
}

void Conduit::deliver(const std::byte* task) {
  const auto stamp = detail::copy_from<detail::Stamp>(task);
  if (stamp.stream == marker_stream) return take_marker(stamp.sequence);
  if (stamp.stream >= streams_.size()) return tally_.count_corrupt();
  ++delivered_;
  bare_markers_ = 0;
  const TimePoint planned = start_ + Duration(stamp.planned_ns);
  const Message message{planned, planned + Duration(static_cast<std::int64_t>(stamp.lag_ns)),
                        stamp.sequence, static_cast<std::uint32_t>(stamp.stream)};
  if (workload_ == nullptr) {
    tally_.receive(message);
  } else {
    tally_.receive(message, [&] {
      or_abandon(workload_->name, "the handler", [&] { workload_->handle(task + sizeof stamp); });
    });
  }
  std::atomic<std::uint32_t>& received = streams_[stamp.stream].received;
  received.store(received.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Conduit::take_marker(std::uint32_t number) {
  if (has_stopped_ || number < first_marker_ || producing_.load() != 0) return;
  last_marker_taken_ = number;
  std::uint64_t accepted = 0;
  for (const Stream& stream : streams_) accepted += stream.accepted;
  if (delivered_ < accepted) {
    // A queue need not keep order between producers, so the rest may still come.
    if (bare_markers_++ == 0) first_bare_marker_ = tally_.now();
    if (bare_markers_ < 100 || tally_.now() - first_bare_marker_ < 200ms) return;
  }
  if (!final_marker_) final_marker_ = markers_made - 1;
  if (number < *final_marker_) return;
  std::int64_t state = closing_.load();
  if (state != between_markers && state != number) return;
  if (!closing_.compare_exchange_strong(state, stopped)) return;
  has_stopped_ = true;
  queue_.stop(queue_.object.get());
}

void Conduit::watch(const std::stop_token& stop) const {
  // Counted in waits and not by the clock, so that a process which was suspended is not blamed.
  constexpr int patience_s = 5;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  std::uint64_t last_sum = 0;
  for (int quiet_s = 0; quiet_s < patience_s;) {
    if (sleeper.wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); })) return;
    if (interrupted())
      show_progress(options_.subject + " is running its backlog. Ctrl-C again ends at once");
    const std::uint64_t sum = received();
    const bool moved = std::exchange(last_sum, sum) != sum;
    quiet_s = moved || std::chrono::steady_clock::now() < tally_.cutoff() ? 0 : quiet_s + 1;
  }
  abandon(options_.subject +
          (closing_.load() == stopped
               ? ": run() did not return at the end. Give the queue a stop() that makes it return"
               : ": no task has been finished for 5 s. The queue or the handler hangs"));
}

}  // namespace tickloop::lab
