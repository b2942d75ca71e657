// A load in another process, on another CPU than the server's.
#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <csignal>
#include <functional>

#include "lab/stress/cpus.hpp"

namespace bench {

/// While it lives, a child runs `body` on the last CPU, and this thread has the first.
class ClientProcess {
 public:
  explicit ClientProcess(const std::function<void()>& body) : child_(fork()) {
    lab::run_only_on({child_ == 0 ? cpus_.back() : cpus_.front()});
    if (child_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    _exit(0);
  }
  ClientProcess(const ClientProcess&) = delete;
  ClientProcess& operator=(const ClientProcess&) = delete;
  ~ClientProcess() {
    if (child_ > 0) kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
    lab::run_only_on(cpus_);
  }

 private:
  std::vector<std::size_t> cpus_ = lab::allowed_cpus();
  pid_t child_;
};

}  // namespace bench
