// A queue under test, between producer threads and one consumer.
#pragma once

#include <memory>
#include <tickloop/loop.hpp>

#include "lab/stress/tally.hpp"

namespace lab {

class Subject {
 public:
  virtual ~Subject() = default;

  /// Before each slice. A subject lasts for all of them, so that what builds up in it shows.
  virtual void begin(Tally& tally) = 0;
  /// Any thread. False if the queue is full; with `patient`, waits for room instead.
  virtual bool send(Message message, bool patient) = 0;
  /// Any thread, once in each slice: every producer has finished.
  virtual void finish() = 0;
  /// Gives messages to the tally until `finish` has been called and all have been received.
  virtual void run() = 0;
};

/// "tickloop", which runs on `loop`; "libuv", "asio", "mutex", "tbb"; or "floor".
std::unique_ptr<Subject> make_subject(const StressOptions& options, tl::Loop& loop);

}  // namespace lab
