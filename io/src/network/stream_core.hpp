// A stream's queues of reads and writes, on top of a socket that never blocks. Loop thread only.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "network/socket.hpp"
#include "tickloop/detail/port.hpp"

namespace tickloop::detail {

class StreamCore final : public Hold,
                         PollableOwner,
                         public std::enable_shared_from_this<StreamCore> {
 public:
  StreamCore(Engine& engine, std::unique_ptr<Socket> socket, Site site);

  Promise<std::string> read(std::size_t most, const std::stop_token& stop, Site site);
  /// `ends` makes it a half-close.
  Promise<void> write(std::string bytes, bool ends, const std::stop_token& stop, Site site);
  Promise<void> close(const std::stop_token& stop, Site site);
  void reset() noexcept;
  /// The last `Stream` is gone.
  void release() noexcept;

  [[nodiscard]] const Address& peer() const noexcept { return peer_; }
  [[nodiscard]] std::string describe() const override;
  void end_with_loop() noexcept override { shut(); }

 private:
  struct Read {
    Resolver<std::string> resolver;
    std::size_t most;
  };

  struct Write {
    Resolver<void> resolver;
    std::string bytes;
    bool ends;
    std::size_t sent = 0;
    /// Set once it is over: 0, or an error number.
    std::optional<int> outcome;
  };

  template <class T>
  using Queue = std::list<T, HeapAllocator<T>>;

  [[nodiscard]] std::string describe(const char* operation) const;
  [[nodiscard]] std::exception_ptr failure(int error, const char* operation) const;
  void note_wait(Site site);
  void schedule();
  void on_ready() override;
  void serve_reads();
  void deliver(const Read& read, std::string_view bytes) noexcept;
  void serve_writes();
  bool advance(Write& write);
  void drop_cancelled() noexcept;
  void cancel_reads() noexcept;
  void update() noexcept;
  void shut() noexcept;

  std::unique_ptr<Socket> socket_;
  Queue<Read> reads_;
  Queue<Write> writes_;
  /// A reset or a timeout. The system tells of one only once, and would then show a clean end.
  int broken_ = 0;
  bool ended_ = false;
  bool closing_ = false;
  bool scheduled_ = false;
  std::vector<Resolver<void>> closers_;
  /// Keeps a closing stream alive until its writes are out.
  std::shared_ptr<StreamCore> self_;
  Address peer_;
};

}  // namespace tickloop::detail
