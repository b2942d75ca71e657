#include "system/signal_action.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <stdexcept>

namespace tickloop::detail {
namespace {

struct Disposition {
  std::atomic<std::uint64_t> arrivals{0};
  std::size_t listeners = 0;
  struct sigaction earlier{};
};

struct ThreadsMask {
  std::size_t listeners = 0;
  bool was_blocked = false;
};

constinit std::mutex dispositions_mutex;
constinit std::array<Disposition, NSIG> dispositions;
/// Never closed, since a handler may be running at any time.
constinit std::atomic<int> edges{-1};
constinit thread_local std::array<ThreadsMask, NSIG> threads_masks;

void count_arrival(int number) {
  const int error = errno;
  ++dispositions[static_cast<std::size_t>(number)].arrivals;
  const eventfd_t one = 1;
  std::ignore = write(edges.load(), &one, sizeof one);
  errno = error;
}

/// Returns whether the signal was blocked before.
bool change_mask(int how, int number) noexcept {
  sigset_t one;
  sigset_t before;
  sigemptyset(&one);
  sigaddset(&one, number);
  pthread_sigmask(how, &one, &before);
  return sigismember(&before, number) == 1;
}

int checked_signal(int number) {
  constexpr std::array refused{SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  if (number <= 0 || number >= NSIG || std::ranges::count(refused, number) != 0 ||
      sigaction(number, nullptr, nullptr) != 0)
    throw std::invalid_argument("tickloop: a loop cannot wait for signal " +
                                std::to_string(number));
  return number;
}

}  // namespace

Descriptor SignalAction::open_edges() {
  const std::scoped_lock lock(dispositions_mutex);
  if (edges < 0) edges = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  Descriptor copy(edges < 0 ? -1 : fcntl(edges, F_DUPFD_CLOEXEC, 3));
  if (!copy.valid()) throw os_error(errno, "listen for signals");
  return copy;
}

SignalAction::SignalAction(int signal_number)
    : number(checked_signal(signal_number)),
      taken_(dispositions[static_cast<std::size_t>(number)].arrivals) {
  {
    const std::scoped_lock lock(dispositions_mutex);
    Disposition& disposition = dispositions[static_cast<std::size_t>(number)];
    struct sigaction ours{};
    ours.sa_handler = count_arrival;
    ours.sa_flags = SA_RESTART | SA_ONSTACK;
    if (disposition.listeners++ == 0) sigaction(number, &ours, &disposition.earlier);
  }
  ThreadsMask& mask = threads_masks[static_cast<std::size_t>(number)];
  if (mask.listeners++ == 0) mask.was_blocked = change_mask(SIG_UNBLOCK, number);
}

SignalAction::~SignalAction() {
  ThreadsMask& mask = threads_masks[static_cast<std::size_t>(number)];
  if (--mask.listeners == 0 && mask.was_blocked) change_mask(SIG_BLOCK, number);
  const std::scoped_lock lock(dispositions_mutex);
  Disposition& disposition = dispositions[static_cast<std::size_t>(number)];
  struct sigaction present{};
  // Keep any handler that the application has installed since ours.
  if (--disposition.listeners == 0 && sigaction(number, nullptr, &present) == 0 &&
      present.sa_handler == count_arrival)
    sigaction(number, &disposition.earlier, nullptr);
}

bool SignalAction::take_arrival() noexcept {
  if (taken_ == dispositions[static_cast<std::size_t>(number)].arrivals) return false;
  ++taken_;
  return true;
}

}  // namespace tickloop::detail
