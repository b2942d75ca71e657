// The monitor's part on the loop thread. The loop notifies the probe whenever its activity changes,
// and one read of the cycle counter both ends the previous span and starts the next.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "monitor/published_stats.hpp"
#include "monitor/watchdog.hpp"
#include "sources/frames.hpp"
#include "sources/timers.hpp"

namespace tickloop::detail {

class Probe final : public LoopResource, Observer, public std::enable_shared_from_this<Probe> {
 public:
  Probe(Core& core, const Timers& timers, const Frames& frames, MonitorOptions options);
  ~Probe() { on_loop_destroyed(); }

  /// Returns the probe of the calling thread's loop, or null.
  static Probe* current() noexcept;

  const PublishedStats& stats() const noexcept { return stats_; }
  /// Any thread.
  Snapshot snapshot();
  void set_label(std::string_view text);
  /// Called by `~Monitor`. Outside `run`, the monitor's hook still gets the remaining reports.
  void close() noexcept;

 private:
  /// A checkpoint counts as a chain from this many microtasks on.
  static constexpr std::uint64_t shortest_chain = 16;

  struct PoolRun {
    Site site;
    PoolLane lane;
    Nanos start;
    Nanos end;
  };

  struct LongResumption {
    Nanos start;
    Nanos end;
    std::vector<AwaitStep> chain;
  };

  /// The task at the head of a queue, and how long it has been seen there.
  struct Waiting {
    Stamp stamp = no_stamp;
    Nanos first_since = 0;
    std::uint64_t sightings = 0;
  };
  /// A stall makes every queue's head look old once. Only a task that stays at the head is starved.
  static constexpr std::uint64_t fewest_sightings = 4;

  std::string describe() const override { return "Monitor"; }
  void on_loop_destroyed() noexcept override;
  void on_shutdown() noexcept override { show_all(); }

  void on_run(Site site) noexcept override;
  void on_callback(const CallbackInfo& callback) noexcept override;
  void on_microtask(Microtask& microtask, bool is_tick) noexcept override;
  void on_activity(Activity activity) noexcept override;
  Stamp on_queued(Source source, Stamp ready_since) noexcept override;
  void on_deadlines_changed() noexcept override;
  void on_operation_begun(PoolTiming& timing) noexcept override;
  void on_operation_done(const PoolTiming& timing) noexcept override;
  void on_operation_given_up(const PoolTiming& timing) noexcept override;
  void on_shortage(Site site, Duration waited) noexcept override;
  void on_alarm(const AlarmTiming& timing) noexcept override;
  bool deliver_reports() noexcept override;
  void finish_reports() noexcept override;

  Nanos read_clock() noexcept;
  /// `ends_call` is false at a label, in the middle of a callback.
  Nanos end_span(bool ends_call = true) noexcept;
  Nanos end_task() noexcept;
  void end_callback(Nanos now) noexcept;
  void end_checkpoint(Nanos now) noexcept;
  void begin_span(const Account& account, Nanos now) noexcept;
  void show_queue(Source source) noexcept;
  void show_all() noexcept;
  void forget_oldest_if(const PoolTiming& timing) noexcept;

  // In diagnosis.cpp: the rare paths, which make reports.
  Nanos diagnose(Nanos now) noexcept;
  void sample_queues(Nanos now);
  /// If `ongoing`, the victim still waits at `now`. Otherwise it is the task that has just ended.
  void report_late(const Account& victim, Nanos ready, Nanos now, bool ongoing);
  void report_stall(Nanos now);
  void look_at_lanes(Nanos now);
  void report_lane_wait(const PoolTiming& victim, Nanos until, bool ongoing);
  bool is_news(Site victim, Nanos ready, Nanos until, bool ongoing);
  /// `report` is about the loop's own time from `from` to `until`.
  void add_report(Report report, Nanos from = 0, Nanos until = 0);
  void keep_chain(Nanos now) noexcept;

  Core& core_;
  const Timers& timers_;
  const Frames& frames_;
  PublishedStats stats_;
  Ledger ledger_;
  const Nanos threshold_;

  Account span_;
  Nanos span_start_;
  /// The running callback, or the callback whose checkpoint is running.
  Account task_;
  Nanos task_start_;
  Nanos task_ready_ = no_time;
  Nanos task_queued_ = no_time;
  std::int32_t task_thread_ = 0;
  /// Set if the task delivers the result of a pool job.
  std::optional<PoolLane> task_lane_;
  bool in_callback_ = false;
  /// The length of the callback's longest span so far. That span's label names the task in traces.
  Nanos longest_span_ = 0;
  Nanos granted_length_ = 0;
  Nanos checkpoint_start_ = 0;
  std::uint64_t microtasks_ = 0;
  bool epoch_ended_ = false;

  Site run_site_;
  std::uint64_t reports_made_ = 0;
  /// The await chains of the latest coroutines that ran for a long time.
  std::deque<LongResumption> long_resumptions_;
  Nanos queues_sampled_at_ = no_time;
  std::array<Waiting, source_count> waiting_;
  FrameCounts frames_before_;
  std::set<std::string, std::less<>> labels_;
  /// When each site was last reported as a victim.
  std::unordered_map<std::uintptr_t, Nanos> last_reported_;
  /// The pending pool jobs, oldest first.
  List<PoolTiming> out_;
  /// When each lane's waiting job was last reported.
  std::array<Nanos, pool_lane_count> lane_reported_at_{no_time, no_time, no_time};
  std::array<Stamp, pool_lane_count> oldest_submitted_{};
  std::vector<PoolRun> pool_runs_;
  std::uint64_t pool_run_count_ = 0;
  bool delivers_all_ = false;
  std::optional<Watchdog> watchdog_;
};

}  // namespace tickloop::detail
