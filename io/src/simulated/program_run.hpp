// One run of a simulated host's program, from its start to its crash. Loop thread only.
#pragma once

#include <functional>

#include "port/port.hpp"

namespace tickloop::detail {

class ProgramRun final : public HostOwner {
 public:
  ProgramRun(std::string host_name, std::function<std::optional<Duration>()> draw_job_time);

  void pause() noexcept { paused_ = true; }
  void resume();
  /// Destroys the run's work at once, or, if any of it is running, once that has suspended.
  void destroy(Ending ending) noexcept;

  Call adopt(TaskInit task, Site site, bool repeats) override;
  PostResult post(Inbox& inbox, TaskInit task, Site site, Admission admission) override;
  bool clear_held(CallbackId id) noexcept override;
  bool admit_code(Work& code) noexcept override;
  std::optional<Duration> job_time() override { return draw_job_time_(); }
  const std::string& name() const noexcept override { return name_; }

 private:
  class OwnCallback;

  void on_ended() noexcept override;
  void note_run(Site site) const noexcept;

  const std::string name_;
  const std::function<std::optional<Duration>()> draw_job_time_;
  const Inbox* const posts_ = &own_inbox();
  // The work and callbacks that became due while the host was paused.
  List<Microtask> held_code_;
  List<Microtask> held_callbacks_;
  bool paused_ = false;
  /// Keeps this object alive from `destroy` until its work has been destroyed.
  std::shared_ptr<HostOwner> self_;
};

}  // namespace tickloop::detail
