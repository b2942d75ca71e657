#include "simulated/program_run.hpp"

namespace tickloop::detail {
namespace {

/// A task posted by one of the host's pool jobs. The host adopts it when it reaches the loop.
class JobsPost {
 public:
  JobsPost(HostOwner& host, TaskInit task, Site site)
      : host_(host.shared_from_this()), init_(task), site_(site) {}
  /// The inbox moves this only when it accepts the post. Until then the user's task is untouched.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor,bugprone-exception-escape)
  JobsPost(JobsPost&& other)
      : host_(std::move(other.host_)), init_(other.init_), site_(other.site_), task_(new TaskSlot) {
    init_.fill(*task_, site_);
  }

  void operator()() {
    if (host_->dead()) return;
    const auto run = [](TaskPointer& task) { std::unique_ptr<TaskSlot>(task.release())->run(); };
    host_->adopt(TaskInit([run, task = std::move(task_)]() mutable { run(task); }), site_, false)();
  }

 private:
  struct Destroy {
    void operator()(TaskSlot* task) const noexcept { std::unique_ptr<TaskSlot>(task)->destroy(); }
  };
  using TaskPointer = std::unique_ptr<TaskSlot, Destroy>;

  std::shared_ptr<HostOwner> host_;
  TaskInit init_;
  Site site_;
  TaskPointer task_;
};

}  // namespace

/// A callback that the host's run owns as `Work`, for as long as the callback holds its task.
class ProgramRun::OwnCallback final : public Work,
                                      public Callback,
                                      public std::enable_shared_from_this<OwnCallback> {
 public:
  OwnCallback(ProgramRun& run, TaskInit init, Site origin, bool repeats)
      : Work(origin), repeats_(repeats) {
    init.fill(task_, origin);
    join(run);
  }
  ~OwnCallback() { drop(); }

  void call() override {
    if (owner() == nullptr || owner()->dead()) return;
    auto& program = static_cast<ProgramRun&>(*owner());
    if (program.paused_) {
      if (!linked()) program.held_callbacks_.push_back(*this);
      self_while_held_ = shared_from_this();
      return;
    }
    try_unlink();
    self_while_held_.reset();
    program.note_run(site);
    const EnteredOwner entered(program);
    if (repeats_) return task_.call();
    leave();
    task_.run();
  }

  /// Makes the call that became due while the host was paused.
  void run() override {
    enqueue(Source::posted, TaskInit([self = shared_from_this()] {
              if (self->linked()) self->call();
            }),
            site);
  }

  void drop() noexcept override {
    const std::shared_ptr<OwnCallback> keep = std::move(self_while_held_);
    if (owner() == nullptr) return;
    try_unlink();
    leave();
    task_.destroy();
  }

 private:
  const char* listed_as() const noexcept override { return nullptr; }
  void tear_down() noexcept override {
    const CallbackId own = id;
    drop();
    clear_timer(own);
  }

  const bool repeats_;
  TaskSlot task_{};
  std::shared_ptr<OwnCallback> self_while_held_;
};

ProgramRun::ProgramRun(std::string host_name,
                       std::function<std::optional<Duration>()> draw_job_time)
    : name_(std::move(host_name)), draw_job_time_(std::move(draw_job_time)) {
  host_ = this;
  attach_to(loop_owner(), Bond::standalone);
}

HostOwner::Call ProgramRun::adopt(TaskInit task, Site site, bool repeats) {
  return {std::make_shared<OwnCallback>(*this, task, site, repeats)};
}

// A post to another loop leaves the simulation, so the host does not adopt it.
PostResult ProgramRun::post(Inbox& inbox, TaskInit task, Site site, Admission admission) {
  if (&inbox != posts_ || inbox.closed()) return inbox.post(task, site, admission);
  if (current_context == nullptr)
    return inbox.post(TaskInit(JobsPost(*this, task, site)), site, admission);
  return inbox.post(TaskInit(adopt(task, site, false)), site, admission);
}

bool ProgramRun::clear_held(CallbackId id) noexcept {
  return id != CallbackId() && held_callbacks_.any_of([&](Microtask& each) {
    if (static_cast<OwnCallback&>(each).id != id) return false;
    each.drop();
    return true;
  });
}

bool ProgramRun::admit_code(Work& code) noexcept {
  if (paused_) held_code_.push_back(code);
  if (!paused_ && code.listed_as() != nullptr) note_run(code.site);
  return !paused_;
}

void ProgramRun::note_run(Site site) const noexcept {
  replay().record(name_, [site] { return to_string(site); });
}

void ProgramRun::resume() {
  if (!std::exchange(paused_, false) || dead()) return;
  current_context->add_microtasks(held_code_);
  held_callbacks_.for_each([](Microtask& each) { each.run(); });
}

void ProgramRun::destroy(Ending ending) noexcept {
  if (parent() == nullptr) return;
  self_ = shared_from_this();
  end(ending);
}

void ProgramRun::on_ended() noexcept {
  if (parent() != nullptr) detach();
  std::exchange(self_, nullptr);
}

}  // namespace tickloop::detail
