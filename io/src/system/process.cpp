#include "tickloop/process.hpp"

#include <sys/epoll.h>
#include <algorithm>

#include "network/stream_core.hpp"
#include "network/user_handle.hpp"
#include "pipes/pipe.hpp"
#include "system/child.hpp"
#include "system/standard_streams.hpp"

namespace tickloop {
namespace detail {

class ProcessCore final : public Watcher,
                          WaitSource,
                          public std::enable_shared_from_this<ProcessCore> {
 public:
  ProcessCore(Child&& started, std::string name, bool kill_on_drop, Site site)
      : child_(std::move(started)),
        id_(child_->id()),
        name_(std::move(name)),
        killer_(kill_on_drop ? process_id() : 0) {
    if (child_->descriptor() >= 0) {
      start_watching(child_->descriptor(), EPOLLIN, site, false);
    } else {
      error_ = ECHILD;
    }
  }
  ~ProcessCore() {
    stop_watching();
    kill_if_asked();
  }

  Promise<ExitStatus> wait(const std::stop_token& stop, Site site) {
    if (is_cancelled(stop)) return cancelled_wait<ExitStatus>([this] { return describe(); });
    if (error_ == 0) return Promise<ExitStatus>::resolve(status_);
    if (error_ != EAGAIN) return fail_later<ExitStatus>(failure(), site);
    Promise<ExitStatus> promise = waits_.add_new<ExitStatus>(stop, site);
    set_site(site);
    on_wait_withdrawn();
    return promise;
  }

  bool kill(int signal) const {
    const int error = child_ ? child_->send_signal(signal) : ESRCH;
    if (error != 0 && error != ESRCH) throw os_error(error, "kill " + name_);
    return error == 0 && (error_ == EAGAIN || error_ == ECANCELED);
  }

  pid_t id() const noexcept { return id_; }
  void on_last_handle_gone() noexcept {}

 private:
  std::string describe() const override { return "wait for " + name_; }
  std::string describe_wait() const override { return describe(); }
  std::exception_ptr failure() const noexcept {
    return failure_of(error_, [this] { return describe(); });
  }

  /// May destroy this object.
  void on_wait_withdrawn() noexcept override {
    set_referenced(!waits_.empty());
    const std::shared_ptr<ProcessCore> last =
        std::exchange(self_, waits_.empty() ? nullptr : shared_from_this());
  }

  void on_events(std::uint32_t /*events*/) override {
    error_ = child_ ? child_->reap(status_) : ECHILD;
    // A debugger that traces the child is notified of its exit first.
    if (error_ == EAGAIN) return rearm(EPOLLIN);
    stop_watching();
    if (child_ && child_->leads_group()) {
      attach(site(), false);  // To kill the rest of the group when the loop ends.
    } else {
      child_.reset();
    }
    finish();
  }

  void kill_if_asked() const noexcept {
    if (child_ && killer_ == process_id()) child_->send_signal(SIGKILL);
  }
  // Kills the child here, since `exit` does not destroy the handles.
  void finish_writes(Teardown& teardown) noexcept override {
    if (teardown.of >= Teardown::Of::shutdown) kill_if_asked();
  }

  void on_loop_destroyed() noexcept override {
    kill_if_asked();
    if (error_ == EAGAIN) error_ = ECANCELED;
    stop_watching();
    finish();
  }

  void finish() noexcept {
    const std::shared_ptr<ProcessCore> keep = shared_from_this();
    while (QueuedWait* wait = waits_.next())
      error_ == 0 ? wait->give<ExitStatus>(status_) : wait->fail(failure());
    on_wait_withdrawn();
  }

  std::optional<Child> child_;
  pid_t id_;
  std::string name_;
  /// With `kill_on_drop`, this process's id, so that a child of `fork` kills nothing. Otherwise 0.
  pid_t killer_;
  /// EAGAIN while the child runs.
  int error_ = EAGAIN;
  ExitStatus status_;
  WaitQueue<> waits_{*this, AnyWaitQueue::Kind::plain};
  /// Keeps this object alive while a wait is pending, even if the `Process` is dropped.
  std::shared_ptr<ProcessCore> self_;
};

namespace {

class StartProcess final : public PoolJobOf<Process> {
 public:
  explicit StartProcess(Launch plan) : plan_(std::move(plan)) {}
  ~StartProcess() override {
    if (launched_) launched_->child.send_signal(SIGKILL);
  }

  std::string describe() const override { return "start " + name(); }

 private:
  std::string name() const { return "the program \"" + plan_.arguments[0] + '"'; }
  void work() override { launched_.emplace(launch(plan_, describe())); }

  Process take_result() override {
    constexpr std::array roles{"the input of ", "the output of ", "the errors of "};
    std::array<std::optional<Stream>, 3> pipes;
    for (std::size_t index = 0; index < pipes.size(); ++index) {
      if (!launched_->pipes[index].valid()) continue;
      auto pipe = std::make_unique<Pipe>(Medium::child, roles[index] + name(), nullptr, site());
      pipe->adopt(std::move(launched_->pipes[index]));
      const Stream& stream = pipes[index].emplace(std::move(pipe), site());
      if (index != 0 && pipes[0])
        core_of(stream).childs_input = core_of(*pipes[0]).shared_from_this();
    }
    const auto core = std::make_shared<ProcessCore>(std::move(launched_->child), name(),
                                                    plan_.kill_on_drop, site());
    for (const std::optional<Stream>& pipe : pipes) {
      if (pipe && plan_.kill_on_drop) core_of(*pipe).child = core;
    }
    return Access::make<Process>(core, std::move(pipes));
  }

  Launch plan_;
  std::optional<Launched> launched_;
};

void add_environment(const ProcessOptions& options, Launch& plan) {
  for (char** each = environ; !options.clear_environment && each != nullptr && *each != nullptr;
       ++each) {
    const std::string_view entry = *each;
    if (options.environment.empty() ||
        !options.environment.contains(std::string(entry.substr(0, entry.find('=')))))
      plan.environment.emplace_back(entry);
  }
  for (const auto& [name, value] : options.environment)
    plan.environment.emplace_back(name).append("=").append(value);
  const auto path = std::ranges::find_if(
      plan.environment, [](const std::string& entry) { return entry.starts_with("PATH="); });
  plan.search_path =
      path != plan.environment.end() ? path->substr(5) : "/usr/local/bin:/usr/bin:/bin";
}

}  // namespace

Promise<Process> spawn_process(Io& io, std::vector<std::string> arguments,
                               const ProcessOptions& options, const std::stop_token& stop,
                               Site site) {
  core_of(io)->check_usable();
  if (arguments.empty())
    return bad_argument<Process>("start_process needs the name of a program", site);
  for (const auto& [name, value] : options.environment) {
    if (name.empty() || name.find('=') != std::string::npos)
      return bad_argument<Process>('"' + name + "\" cannot be the name of an environment variable",
                                   site);
  }
  Launch plan{.arguments = std::move(arguments),
              .folder = options.folder,
              .streams = {options.input, options.output, options.errors},
              .group = options.group,
              .kill_on_drop = options.kill_on_drop};
  add_environment(options, plan);
  std::error_code unknown;
  // A process may be unable to reach its working directory by name.
  if (const auto here = std::filesystem::current_path(unknown);
      !unknown && may_access(here.c_str(), X_OK))
    plan.folder = here / plan.folder;
  // The kernel would truncate a string at a null byte.
  const auto has_nul = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  const bool is_bad = std::ranges::any_of(plan.arguments, has_nul) ||
                      std::ranges::any_of(plan.environment, has_nul) || has_nul(plan.folder);
  auto start = [core = core_of(io), job = std::make_unique<StartProcess>(std::move(plan)), is_bad,
                stop, site]() mutable {
    return core->start_file_job(std::move(job),
                                !core->attached() ? ECANCELED
                                : is_bad          ? EINVAL
                                                  : 0,
                                stop, site);
  };
  // Flush first, so that our earlier output comes before the child's.
  const std::optional<Promise<void>> printed = flush_standard_streams(
      options.output == Stdio::inherit, options.errors == Stdio::inherit, stop, site);
  if (printed) return printed->then(std::move(start), site);
  return start();
}

}  // namespace detail

Process::Process(detail::Access /*key*/, const std::shared_ptr<detail::ProcessCore>& core,
                 std::array<std::optional<Stream>, 3> pipes)
    : core_(detail::user_handle(core)), pipes_(std::move(pipes)) {}

detail::ProcessCore& Process::core() const {
  return detail::checked_core(core_, "this Process is empty or moved from");
}

Stream Process::pipe(std::size_t number) const {
  std::ignore = core();  // Checks the handle and the thread.
  const std::optional<Stream>& stream = pipes_.at(number);
  if (!stream)
    detail::misuse(
        "this stream of the Process is not a pipe; ask for Stdio::pipe in ProcessOptions");
  return *stream;
}

Promise<ExitStatus> Process::wait(const std::stop_token& stop, Site site) const {
  return core().wait(stop, site);
}

bool Process::kill(int signal) const { return core().kill(signal); }

int Process::id() const { return core().id(); }

}  // namespace tickloop
