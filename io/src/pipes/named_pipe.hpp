// A pipe or a terminal that was opened by its path. Loop thread only.
#pragma once

#include <filesystem>

#include "pipes/pipe.hpp"

namespace tickloop::detail {

/// A named pipe cannot be opened for writing until it has a reader, and there is no event when one
/// arrives. So while there is something to write, this retries with backoff.
class NamedPipe final : public Pipe {
 public:
  /// `awaited` is the path to open, or empty.
  NamedPipe(std::string name, std::filesystem::path awaited, IoCore& io, Site site)
      : Pipe(Medium::file, std::move(name), &io, site), awaited_(std::move(awaited)) {}
  ~NamedPipe() override {
    clear_timer(timer_);
    // Nothing was written. Opening and closing lets a reader that is waiting see the end.
    if (!awaited_.empty() && !turn) std::ignore = open_awaited();
  }

  int end() override {
    if (!turn) return Pipe::end();
    if (const int error = ensure_open(); error != 0) return error;
    close();
    turn.reset();
    return 0;
  }

  /// For a `write_file`: its turnstile entry, which blocks the next writer until `end`. If this is
  /// set, `end` closes the descriptor without half-closing a socket.
  std::shared_ptr<void> turn;

 private:
  Descriptor open_awaited() const noexcept {
    return Descriptor(::open(awaited_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  }

  int open() override {
    if (awaited_.empty()) return EBADF;
    Descriptor opened = open_awaited();
    if (opened.valid()) {
      awaited_.clear();
      adopt(std::move(opened));
      return 0;
    }
    if (errno != ENXIO) return errno;
    pause_ = std::min<Duration>(2 * pause_, 50ms);
    clear_timer(timer_);
    timer_ = run_as_io_at(later(loop_time(), pause_), TaskInit([this] { notify_now(); }), site());
    return EAGAIN;
  }

  std::filesystem::path awaited_;
  Duration pause_ = 500us;
  TimerId timer_;
};

}  // namespace tickloop::detail
