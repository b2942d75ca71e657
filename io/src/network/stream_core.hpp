// A stream's reads, writes and closing, on top of a socket that never blocks. Loop thread only.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "network/lingering.hpp"
#include "network/socket.hpp"
#include "network/write_queue.hpp"
#include "port/port.hpp"

namespace tickloop::detail {

class StreamCore final : public LoopResource,
                         ReadinessListener,
                         WaitSource,
                         WriteQueue::Writer,
                         public std::enable_shared_from_this<StreamCore> {
 public:
  StreamCore(std::unique_ptr<Socket> socket, Site site);

  Promise<std::string> read(std::size_t most, const std::stop_token& stop, Site site);
  /// `ends` makes it a half-close.
  Promise<void> write(std::string bytes, bool ends, const std::stop_token& stop, Site site);
  Promise<void> close(const std::stop_token& stop, Site site);
  void reset() noexcept;
  /// Begins to close, as when the last `Stream` is gone.
  void release() noexcept;

  const Address& peer() const noexcept { return peer_; }
  std::string describe() const override;
  void on_loop_destroyed() noexcept override;
  void finish_closing(TimePoint deadline) noexcept override;
  void on_process_exit() noexcept override;

 private:
  struct Read final : QueuedWait {
    Read(WaitSource& source, PromiseState& promise, const std::stop_token& stop, Site origin,
         std::size_t limit) noexcept
        : QueuedWait(source, promise, stop, origin), most(limit) {}

    const std::size_t most;
  };

  std::string describe(const char* operation) const;
  std::string describe_wait() const override { return describe("read from"); }
  std::string describe_writing() const override { return describe("write to"); }
  std::exception_ptr failure(int error, const char* operation) const noexcept;
  void record_site(Site site);
  void queue_on_ready();

  void on_ready() override;
  void on_wait_withdrawn() noexcept override { after_change(); }
  void on_write_cancelled() noexcept override { after_change(); }
  bool may_have_input() const noexcept;
  void serve_read();
  /// Follows every change, and may destroy this.
  void after_change() noexcept;

  TimePoint peers_time() const noexcept;
  void linger();
  void look_again_later();
  void tell_closers(int error) noexcept;
  /// Lets go of the socket. What has not been sent fails with `error`.
  void shut(int error) noexcept;

  std::unique_ptr<Socket> socket_;
  WaitQueue<Read> reads_{*this};
  WriteQueue writes_{*this};
  /// A reset or a timeout. The system tells of one only once, and would then show a clean end.
  int broken_ = 0;
  bool closing_ = false;
  bool on_ready_queued_ = false;
  Address peer_;

  std::vector<Resolver<void>> closers_;
  std::optional<Lingering> lingering_;
  bool sent_end_ = false;
  TimerId linger_timer_;
  /// Keeps a closing stream alive.
  std::shared_ptr<StreamCore> self_;
};

}  // namespace tickloop::detail
