#include "monitor/flight_recorder.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <ostream>

#include "monitor/json.hpp"

namespace tickloop::detail {
namespace {

using Type = TraceEvent::Type;

/// Writes events in Chrome's trace format, whose times are microseconds.
class TraceWriter {
 public:
  TraceWriter(std::ostream& out, std::int32_t loop_thread, Nanos origin)
      : out_(out), loop_thread_(loop_thread), origin_(origin) {}

  void add(const TraceEvent& event) {
    const std::string name = name_of(event);
    const char* figure = event.type == Type::checkpoint ? "microtasks" : "waited_ns";
    emit("X", name, event.thread, event.start,
         R"("dur":)" + microseconds(event.end - event.start) + R"(,"args":{"site":)" +
             json_string(event.site.file_name() + (":" + std::to_string(event.site.line()))) +
             ",\"" + figure + "\":" + std::to_string(event.figure) + "}");
    if (event.thread != 0) threads_[event.thread] = thread_role(event.type);
    if (event.scheduled < origin_ || event.scheduled > event.start) return;

    // In this format, a flow arrow must start inside a slice.
    const std::string id = R"("id":)" + std::to_string(++arrows_);
    emit("X", "schedule " + name, event.scheduling_thread, event.scheduled, R"("dur":0.001)");
    emit("s", "scheduled", event.scheduling_thread, event.scheduled, id);
    emit("f", "scheduled", event.thread, event.start, id + R"(,"bp":"e")");
    threads_.try_emplace(event.scheduling_thread, "producer");
  }

  void name_threads() {
    threads_[0] = "loop";
    for (const auto& [thread, role] : threads_)
      emit("M", "thread_name", thread, origin_, R"("args":{"name":)" + json_string(role) + "}");
  }

 private:
  static std::string microseconds(Nanos time) {
    return std::to_string(time / 1000) + "." + std::to_string(1000 + time % 1000).substr(1);
  }

  static const char* thread_role(Type type) {
    return type == Type::cpu_job    ? "CPU worker"
           : type == Type::file_job ? "file worker"
                                    : "timer lane";
  }

  static std::string name_of(const TraceEvent& event) {
    if (event.type == Type::checkpoint) return "checkpoint";
    if (event.type == Type::timer_expiry) return "expiry";
    const std::array<std::string_view, 7> kinds{
        to_string(event.source), "microtask", "", "file job", "CPU job", "", "still running"};
    const std::string name =
        std::string(kinds.at(static_cast<std::size_t>(event.type))) + " " + to_string(event.site);
    return event.label != nullptr ? *event.label + " (" + name + ")" : name;
  }

  void emit(const char* phase, const std::string& name, std::int32_t thread, Nanos time,
            const std::string& rest) {
    out_ << std::exchange(separator_, ",\n") << R"({"ph":")" << phase
         << R"(","cat":"tickloop","name":)" << json_string(name) << R"(,"pid":)" << process_
         << R"(,"tid":)" << std::to_string(thread == 0 ? loop_thread_ : thread) << R"(,"ts":)"
         << microseconds(time - origin_) << ',' << rest << '}';
  }

  std::ostream& out_;
  std::string process_ = std::to_string(getpid());
  std::int32_t loop_thread_;
  Nanos origin_;
  const char* separator_ = "\n";
  std::uint64_t arrows_ = 0;
  std::map<std::int32_t, const char*> threads_;
};

}  // namespace

std::uint64_t FlightRecorder::read(std::vector<TraceEvent>& events) const {
  const std::uint64_t end = written_.load(std::memory_order_acquire);  // Partner: `record`.
  const std::uint64_t begin = end - std::min<std::uint64_t>(end, slots_.size());
  events.reserve(end - begin + 1);
  for (std::uint64_t number = begin; number < end; ++number) {
    const Slot& slot = slots_[number % slots_.size()];
    Words words;
    for (std::size_t index = 0; index < words.size(); ++index)
      words[index] = slot.words[index].load(std::memory_order_acquire);  // Partner: `record`.
    events.push_back(unpack(words));
  }
  // The loop may have overwritten events during the copy, and may be writing one more now.
  const std::uint64_t touched = written_.load(std::memory_order_relaxed) + 1;
  const std::uint64_t first_whole =
      std::min(end, touched - std::min<std::uint64_t>(touched, slots_.size()));
  events.erase(events.begin(), events.begin() + static_cast<std::ptrdiff_t>(first_whole - begin));
  return first_whole;
}

void FlightRecorder::write(std::ostream& out, std::int32_t loop_thread,
                           const std::optional<TraceEvent>& unfinished) const {
  std::vector<TraceEvent> events;
  const std::uint64_t dropped = read(events);
  if (unfinished) events.push_back(*unfinished);
  // A trace viewer expects a slice before the slices nested in it.
  std::ranges::sort(events, {},
                    [](const TraceEvent& event) { return std::pair(event.start, -event.end); });

  Nanos origin = events.empty() ? 0 : events.front().start;
  for (TraceEvent& event : events) {
    if (event.scheduling_thread == loop_thread) event.scheduling_thread = 0;
    if (dropped == 0 && event.scheduled != no_time) origin = std::min(origin, event.scheduled);
  }
  out << R"({"displayTimeUnit":"ns","otherData":{"dropped_events":)" << std::to_string(dropped)
      << R"(},"traceEvents":[)";
  TraceWriter writer(out, loop_thread, origin);
  for (const TraceEvent& event : events) writer.add(event);
  writer.name_threads();
  out << "\n]}\n";
}

}  // namespace tickloop::detail
