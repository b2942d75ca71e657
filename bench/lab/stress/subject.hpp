// A queue under test, between producer threads and one consumer.
#pragma once

#include <memory>
#include <tickloop/loop.hpp>

#include "lab/stress/tally.hpp"

namespace lab {

class Subject {
 public:
  virtual ~Subject() = default;

  /// Any thread. False if the queue is full; with `patient`, waits for room instead.
  virtual bool send(Message message, bool patient) = 0;
  /// Any thread, once: every producer has finished.
  virtual void finish() = 0;
  /// Gives messages to the tally until `finish` has been called and all have been received.
  virtual void run() = 0;
};

std::unique_ptr<Subject> make_tickloop_subject(tl::Loop& loop, Tally& tally);
/// "libuv", "asio", "mutex" or "tbb".
std::unique_ptr<Subject> make_peer_subject(const StressOptions& options, Tally& tally);

}  // namespace lab
