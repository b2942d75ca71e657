// The writes of an `Io`, which are finished even if its loop never runs again. Loop thread only.
#pragma once

#include "pool/pool_job.hpp"

namespace tickloop::detail {

/// How long a destructor waits for a cancelled file operation. A system call on a hung disk never
/// returns, and the job borrows no memory, so it can be abandoned.
inline constexpr Duration cancelled_file_grace = std::chrono::seconds(2);

/// Holds writes that are not jobs yet.
class WriteSource : public Link {
 public:
  /// Runs the steps that would wait for a checkpoint, and returns whether there were any. The
  /// source unlinks itself once it holds no writes.
  virtual bool advance_now() noexcept = 0;

 protected:
  ~WriteSource() = default;
};

class Writes {
 public:
  /// Does the loop's work during a teardown: settles the finished writes, which starts the next
  /// ones. Returns whether any had finished.
  bool advance() noexcept;
  bool one_is_out() const noexcept { return !jobs.empty() && jobs.front().begun(); }
  /// How long to wait for the next write to finish, unless a grace period was set.
  Duration patience() const noexcept;

  /// Jobs that have been submitted to their lane come first, with the latest at the front.
  List<PoolJob, IoCore> jobs;
  List<WriteSource> sources;

 private:
  void advance_sources() const noexcept;
};

}  // namespace tickloop::detail
