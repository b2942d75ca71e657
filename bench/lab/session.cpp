#include "lab/session.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>

namespace tickloop::lab {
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

void show_error(const std::string& message) {
  show_progress("");
  static_cast<void>(
      std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, message.c_str()));
}

void abandon(const std::string& reason) {
  static std::mutex first;
  first.lock();
  show_error(reason);
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(1);
}

void abandon_for_exception(const std::string& culprit) {
  try {
    throw;
  } catch (const std::exception& error) {
    abandon(culprit + " threw: " + error.what());
  } catch (...) {
    abandon(culprit + " threw");
  }
}

}  // namespace tickloop::lab
