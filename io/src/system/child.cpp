#include "system/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <bit>
#include <mutex>
#include <ranges>

#include "base/process.hpp"
#include "base/start_thread.hpp"
#include "tickloop/detail/base/on_exit.hpp"

namespace tickloop::detail {
namespace {

namespace fs = std::filesystem;

int wait_by_descriptor(int descriptor, siginfo_t& info, int flags = 0) noexcept {
  // P_PIDFD, which glibc names only from 2.36 on.
  const auto by_descriptor = std::bit_cast<idtype_t>(3);
  return uninterrupted([&] {
    return waitid(by_descriptor, static_cast<id_t>(descriptor), &info, WEXITED | WNOHANG | flags);
  });
}

Descriptor open_pidfd(pid_t id) noexcept {
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_open, id, 0)));
}

int signal_by_descriptor(int descriptor, int signal) noexcept {
  return syscall(SYS_pidfd_send_signal, descriptor, signal, nullptr, 0) == 0 ? 0 : errno;
}

/// Tests each pidfd call on this process, so that no program is started that could not be waited
/// for or killed. The returned descriptor reserves a slot under the descriptor limit.
Descriptor try_pidfd_calls(const std::string& what) {
  const auto refusal = [&](int error, const std::string& call) {
    return os_error(error,
                    what + ": " + call + " needs Linux 5.4, and a seccomp filter that allows it");
  };
  Descriptor own = open_pidfd(getpid());
  if (const int error = errno; !own.valid())
    throw error == ENOSYS || error == EPERM || error == EACCES ? refusal(error, "pidfd_open")
                                                               : os_error(error, what);
  if (const int error = signal_by_descriptor(own.get(), 0))
    throw refusal(error, "pidfd_send_signal");
  siginfo_t info{};
  if (wait_by_descriptor(own.get(), info) != 0 && errno != ECHILD)
    throw refusal(errno, "waitid on a pidfd");
  return own;
}

/// The reaper thread outlives every loop, since a child may too.
void reap_in_background(Descriptor child) {
  static std::mutex mutex;
  static int poller = -1;
  static pid_t pollers_process = 0;
  const std::scoped_lock lock(mutex);
  if (pollers_process != process_id()) {
    Descriptor made(epoll_create1(EPOLL_CLOEXEC));
    if (!made.valid()) return;
    pin_module();
    start_thread("tickloop-reap", [set = made.get()] {
      for (epoll_event event{};
           uninterrupted([&] { return epoll_wait(set, &event, 1, -1); }) == 1;) {
        const Descriptor ended(event.data.fd);
        epoll_ctl(set, EPOLL_CTL_DEL, ended.get(), nullptr);
        siginfo_t info{};
        wait_by_descriptor(ended.get(), info);
      }
    }).detach();
    poller = made.release();
    pollers_process = process_id();
  }
  epoll_event event{EPOLLIN, {.fd = child.get()}};
  if (epoll_ctl(poller, EPOLL_CTL_ADD, child.get(), &event) == 0) child.release();
}

/// Searches for the program as `execvp` does.
std::string find_program(const Launch& plan, const std::string& what) {
  const std::string& name = plan.arguments[0];
  if (name.find('/') != std::string::npos) return name;
  int error = ENOENT;
  for (const auto part : std::views::split(plan.search_path, ':')) {
    const fs::path candidate = fs::path(std::string(part.begin(), part.end())) / name;
    struct stat status{};
    if (stat((plan.folder / candidate).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (may_access((plan.folder / candidate).c_str(), X_OK)) return candidate;
    error = EACCES;
  }
  throw os_error(error, what + ", looked for in PATH");
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// Returns the child's end, numbered above the standard descriptors that it will be copied to.
Descriptor make_pipe(bool child_reads, Descriptor& ours, const std::string& what) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw os_error(errno, what);
  ours = Descriptor(ends[child_reads ? 1 : 0]);
  Descriptor theirs(ends[child_reads ? 0 : 1]);
  if (theirs.get() <= STDERR_FILENO)
    theirs = Descriptor(fcntl(theirs.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!theirs.valid() || fcntl(ours.get(), F_SETFL, O_NONBLOCK) != 0) throw os_error(errno, what);
  return theirs;
}

pid_t spawn_child(const Launch& plan, const std::array<Descriptor, 3>& pipes,
                  const std::string& what) {
  const auto check = [&](int error) {
    if (error != 0) throw os_error(error, what);
  };
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const OnExit destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  for (int number = 0; number < 3; ++number) {
    const auto index = static_cast<std::size_t>(number);
    if (plan.streams[index] == Stdio::pipe)
      check(posix_spawn_file_actions_adddup2(&actions, pipes[index].get(), number));
    // If a standard descriptor were left closed, the first file that the child opens would get it.
    if (plan.streams[index] == Stdio::null ||
        (plan.streams[index] == Stdio::inherit && fcntl(number, F_GETFD) != 0))
      check(posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0));
  }
  check(posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1));
  if (!plan.folder.empty())
    check(posix_spawn_file_actions_addchdir_np(&actions, plan.folder.c_str()));
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            (plan.group ? POSIX_SPAWN_SETPGROUP : 0));

  // The child shares our memory until `exec`, so the size of this process does not matter.
  pid_t id = 0;
  const std::string program = find_program(plan, what);
  const auto spawn = [&] {
    return posix_spawn(&id, program.c_str(), &actions, &attributes,
                       pointers_to(plan.arguments).data(), pointers_to(plan.environment).data());
  };
  int error = spawn();
  // Retry on ETXTBSY: a `File` that wrote the program may be closed, while another child that is
  // starting still has a copy of its descriptor.
  for (useconds_t pause = 500; error == ETXTBSY && pause < 300'000; pause *= 2) {
    usleep(pause);
    error = spawn();
  }
  check(error);
  return id;
}

}  // namespace

Child::~Child() {
  leads_group_ = false;
  ExitStatus ignored;
  try {
    if (reap(ignored) == EAGAIN) reap_in_background(std::move(descriptor_));
  } catch (const std::exception&) {
    return;  // Without a reaper thread, the child stays a zombie until we exit.
  }
}

int Child::reap(ExitStatus& status) noexcept {
  siginfo_t info{};
  if (!descriptor_.valid() ||
      wait_by_descriptor(descriptor_.get(), info, leads_group_ ? WNOWAIT : 0) != 0)
    return ECHILD;
  if (info.si_pid == 0) return EAGAIN;
  status = info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                      : ExitStatus{.signal = info.si_status};
  return 0;
}

int Child::send_signal(int signal) const noexcept {
  if (!descriptor_.valid()) return ESRCH;
  // While the pidfd can signal the leader, the group's id cannot have been reused. The leader may
  // have moved to another group, and then needs its own signal.
  if (leads_group_ && signal_by_descriptor(descriptor_.get(), 0) == 0) {
    const int error = kill(-id_, signal) == 0 ? 0 : errno;
    if (getpgid(id_) == id_) return error;
  }
  return signal_by_descriptor(descriptor_.get(), signal);
}

Launched launch(const Launch& plan, const std::string& what) {
  if (!plan.folder.empty() && !may_access((plan.folder / ".").c_str(), X_OK))
    throw os_error(errno, what + " in the directory \"" + plan.folder.native() + '"');
  std::array<Descriptor, 3> ours;
  std::array<Descriptor, 3> theirs;
  for (std::size_t index = 0; index < 3; ++index) {
    if (plan.streams[index] == Stdio::pipe)
      theirs[index] = make_pipe(index == 0, ours[index], what);
  }
  Descriptor spare = try_pidfd_calls(what);
  const pid_t id = spawn_child(plan, theirs, what);
  spare = {};
  Descriptor handle = open_pidfd(id);
  if (const int error = errno; !handle.valid() && error != ESRCH) {
    kill(id, SIGKILL);
    uninterrupted([&] { return waitpid(id, nullptr, 0); });
    throw os_error(error, what);
  }
  return {Child(id, std::move(handle), plan.group), std::move(ours)};
}

}  // namespace tickloop::detail
