// Pipes in which bytes travel from a socket or a file to a socket without being copied.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "tickloop/transport.hpp"

namespace tickloop::detail {

/// Any thread, one at a time.
class KernelPipe {
 public:
  /// The most that Linux allows an ordinary user by default.
  static constexpr std::size_t capacity = std::size_t{1} << 20;
  /// Fewer bytes than this are quicker to copy.
  static constexpr std::size_t least_worthwhile = 32'768;

  /// Use `PipeStock::take`.
  KernelPipe() noexcept;
  KernelPipe(const KernelPipe&) = delete;
  KernelPipe& operator=(const KernelPipe&) = delete;
  ~KernelPipe();

  std::size_t size() const noexcept { return size_; }
  /// With an `offset`, `source` is a file, and this blocks until the bytes are in memory. If the
  /// result has no bytes and no error, use an ordinary read to find out why.
  Transfer fill(int source, std::optional<std::uint64_t> offset, std::size_t most) noexcept;
  /// Sends until the pipe is empty or there is an error. The result may have both bytes and an
  /// error.
  Transfer send(int socket) noexcept;
  /// Reads all the pipe's bytes into memory.
  std::string take_bytes();

 private:
  friend class PipeStock;

  Descriptor read_end_;
  Descriptor write_end_;
  std::size_t size_ = 0;
};

/// The pipes of one loop. They are closed when the last transfer releases this. Loop thread only.
class PipeStock : public std::enable_shared_from_this<PipeStock> {
 public:
  static std::shared_ptr<PipeStock> of_this_loop();
  ~PipeStock();

  /// Returns an empty pipe, or null if none is available. The pipe is reused once it is dropped.
  std::shared_ptr<KernelPipe> take();
  /// Prevents reuse of a pipe that another thread may still be filling.
  void forget(const std::shared_ptr<KernelPipe>& pipe) noexcept { std::erase(pipes_, pipe); }

 private:
  /// Called after each transfer. Closes all but a few of the unused pipes.
  void trim() noexcept;

  std::vector<std::shared_ptr<KernelPipe>> pipes_;
  pid_t process_ = 0;
};

}  // namespace tickloop::detail
