#include "support/failing_calls.hpp"

#include <dirent.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <atomic>
#include <cerrno>

namespace {

std::atomic<bool> interrupting{false};
std::atomic<bool> sync_fails{false};
std::atomic<int> syncs{0};

bool is_interrupted() {
  thread_local bool last_was = false;
  last_was = interrupting && !last_was;
  if (last_was) errno = EINTR;
  return last_was;
}

}  // namespace

failing::Interruptions::Interruptions() { interrupting = true; }
failing::Interruptions::~Interruptions() { interrupting = false; }
void failing::fail_next_sync() { sync_fails = true; }
int failing::syncs_so_far() { return syncs; }

// NOLINTBEGIN: the linker names these
#define INTERRUPTIBLE(Result, name, failure, parameters, arguments) \
  extern "C" Result __real_##name parameters;                       \
  extern "C" Result __wrap_##name parameters {                      \
    return is_interrupted() ? failure : __real_##name arguments;    \
  }

INTERRUPTIBLE(int, fsync, -1, (int a), (a))
INTERRUPTIBLE(int, ftruncate, -1, (int a, off_t b), (a, b))
INTERRUPTIBLE(int, mkdir, -1, (const char* a, mode_t b), (a, b))
INTERRUPTIBLE(DIR*, opendir, nullptr, (const char* a), (a))
INTERRUPTIBLE(ssize_t, pwrite, -1, (int a, const void* b, size_t c, off_t d), (a, b, c, d))
INTERRUPTIBLE(int, remove, -1, (const char* a), (a))
INTERRUPTIBLE(int, rename, -1, (const char* a, const char* b), (a, b))
INTERRUPTIBLE(int, waitid, -1, (idtype_t a, id_t b, siginfo_t* c, int d), (a, b, c, d))
INTERRUPTIBLE(ssize_t, writev, -1, (int a, const iovec* b, int c), (a, b, c))

extern "C" int __real_fdatasync(int descriptor);
extern "C" int __wrap_fdatasync(int descriptor) {
  if (is_interrupted()) return -1;
  ++syncs;
  errno = EIO;
  return sync_fails.exchange(false) ? -1 : __real_fdatasync(descriptor);
}
// NOLINTEND
