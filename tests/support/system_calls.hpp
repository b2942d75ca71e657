// Finds out whether code makes a system call.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <functional>

/// Runs `body` in a child process. Once it has called its argument, any system call kills the
/// child, but for reading the clock, which is one only on machines without a usable cycle counter.
inline bool needs_no_system_call(const std::function<void(const std::function<void()>&)>& body) {
  const pid_t child = fork();
  if (child == 0) {
    body([] {
      std::array<sock_filter, 5> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
                                        {BPF_JMP | BPF_JEQ | BPF_K, 2, 0, SYS_exit_group},
                                        {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, SYS_clock_gettime},
                                        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS},
                                        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
      const sock_fprog program{rules.size(), rules.data()};
      prctl(PR_SET_DUMPABLE, 0UL);
      prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL);
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    });
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}
