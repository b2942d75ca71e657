// Filters system calls, and finds out whether code makes one.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

/// Installs a seccomp filter for the calling thread and those that it starts.
inline void filter_calls(std::span<const std::uint32_t> calls, std::uint32_t verdict,
                         std::uint32_t otherwise) {
  // It is static, since to free it might take a system call.
  static std::vector<sock_filter> rules;
  rules = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0}};
  for (const std::uint32_t call : calls) {
    rules.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, call});
    rules.push_back({BPF_RET | BPF_K, 0, 0, verdict});
  }
  rules.push_back({BPF_RET | BPF_K, 0, 0, otherwise});
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) _exit(2);
}

/// Runs `body` in a child process. Once it has called its argument, any system call kills the
/// child, but for reading the clock, which is one only on machines without a usable cycle counter.
inline bool needs_no_system_call(const std::function<void(const std::function<void()>&)>& body) {
  const pid_t child = fork();
  if (child == 0) {
    body([] {
      prctl(PR_SET_DUMPABLE, 0UL);
      const std::uint32_t allowed[]{SYS_exit_group, SYS_clock_gettime};
      filter_calls(allowed, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    });
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}
