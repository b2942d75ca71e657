// The writes of an `Io`, which are finished even if its loop never runs again. Loop thread only.
#pragma once

#include "pool/pool_job.hpp"

namespace tickloop::detail {

/// How long a destructor waits for a file operation that was cancelled. A system call on a hung
/// disk never returns, and borrows nothing.
inline constexpr Duration cancelled_file_grace = std::chrono::seconds(2);

/// Holds writes that are not jobs yet.
class WriteSource : public Link {
 public:
  /// Takes the steps now that would wait for a checkpoint, and returns whether there were any. It
  /// leaves its list once it holds nothing.
  virtual bool advance_now() noexcept = 0;

 protected:
  ~WriteSource() = default;
};

class Writes {
 public:
  /// Takes the loop's part in a teardown: it ends the writes that are done, which starts the next.
  /// Returns whether any had ended.
  bool advance() noexcept;
  bool one_is_out() const noexcept { return !jobs.empty() && jobs.front().begun(); }
  /// How long to wait for the next to end, unless a grace was set.
  Duration patience() const noexcept;

  /// Those that have gone to their lane come first, and the latest of them is at the front.
  List<PoolJob, IoCore> jobs;
  List<WriteSource> sources;

 private:
  void advance_sources() const noexcept;
};

}  // namespace tickloop::detail
