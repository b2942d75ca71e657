// Makes system calls fail, on every thread.
#pragma once

namespace failing {

/// While it lives, every other call that can be interrupted gives EINTR.
struct Interruptions {
  Interruptions();
  ~Interruptions();
};

/// The next `fdatasync` gives EIO.
void fail_next_sync();
int syncs_so_far();

}  // namespace failing
