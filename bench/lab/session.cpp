#include "lab/session.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <string>

namespace lab {
namespace {

std::atomic<bool> interrupt_seen{false};

}  // namespace

void catch_interrupt() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupt_seen.store(true, std::memory_order_relaxed); };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool interrupted() noexcept { return interrupt_seen.load(std::memory_order_relaxed); }

void show_progress(std::string_view text) {
  if (isatty(STDERR_FILENO) != 0)
    static_cast<void>(std::fputs(("\r\033[K" + std::string(text)).c_str(), stderr));
}

}  // namespace lab
