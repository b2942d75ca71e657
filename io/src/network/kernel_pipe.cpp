#include "network/kernel_pipe.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/non_blocking.hpp"
#include "base/process.hpp"
#include "network/polled.hpp"

namespace tickloop::detail {
namespace {

/// Once a user's pipes have 64 MiB in all, Linux makes that user's new pipes tiny, in every
/// program.
constexpr int most_pipes_in_process = 16;
constinit std::atomic<int> pipes_in_process = 0;
constinit thread_local PipeStock* current_stock = nullptr;

}  // namespace

KernelPipe::KernelPipe() noexcept {
  std::array<int, 2> ends{};
  if (++pipes_in_process > most_pipes_in_process || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    return;
  write_end_ = Descriptor(ends[1]);
  read_end_ = Descriptor(ends[0]);
  if (fcntl(ends[0], F_SETPIPE_SZ, static_cast<int>(capacity)) < 0) read_end_ = {};
}

KernelPipe::~KernelPipe() { --pipes_in_process; }

Transfer KernelPipe::fill(int source, std::optional<std::uint64_t> offset,
                          std::size_t most) noexcept {
  auto position = static_cast<loff_t>(offset.value_or(0));
  const Transfer got = transfer([&] {
    return splice(source, offset ? &position : nullptr, write_end_.get(), nullptr, most,
                  SPLICE_F_NONBLOCK);
  });
  size_ += got.bytes;
  const bool says_nothing_of_source = got.error == EAGAIN || got.error == EINVAL ||
                                      got.error == ENOSYS || got.error == EPERM ||
                                      got.error == EOPNOTSUPP || got.error == ENOMEM;
  return says_nothing_of_source ? Transfer() : got;
}

// A `splice` that has sent some bytes hides its error, but still raises SIGPIPE. The next call then
// fails with an error.
Transfer KernelPipe::send(int socket) noexcept {
  const WriteSignalsBlocked blocked;
  Transfer sent;
  while (size_ != 0 && sent.error == 0) {
    const Transfer part = transfer([&] {
      return splice(read_end_.get(), nullptr, socket, nullptr, size_, SPLICE_F_NONBLOCK);
    });
    size_ -= part.bytes;
    sent = {sent.bytes + part.bytes, part.error};
  }
  blocked.discard_signal_of(sent.error);
  return sent;
}

std::string KernelPipe::take_bytes() {
  std::string bytes(size_, '\0');
  if (const ssize_t count = read(read_end_.get(), bytes.data(), size_);
      count != static_cast<ssize_t>(size_))
    throw os_error(count < 0 ? errno : EIO, "tickloop: read from a pipe");
  size_ = 0;
  return bytes;
}

std::shared_ptr<PipeStock> PipeStock::of_this_loop() {
  const auto stock =
      current_stock != nullptr ? current_stock->shared_from_this() : std::make_shared<PipeStock>();
  current_stock = stock.get();
  return {current_stock, [stock](PipeStock* /*same*/) { stock->trim(); }};
}

PipeStock::~PipeStock() { current_stock = nullptr; }

std::shared_ptr<KernelPipe> PipeStock::take() {
  // A child of `fork` must leave its parent's pipes alone.
  if (std::exchange(process_, process_id()) != process_id()) pipes_.clear();
  const auto spare = std::ranges::find_if(
      pipes_, [](const auto& pipe) { return pipe.use_count() == 1 && pipe->size() == 0; });
  if (spare != pipes_.end()) return *spare;
  if (pipes_in_process >= most_pipes_in_process) return nullptr;
  auto made = std::make_shared<KernelPipe>();
  return made->read_end_.valid() ? pipes_.emplace_back(std::move(made)) : nullptr;
}

void PipeStock::trim() noexcept {
  constexpr int most_spare = 2;
  int spare = 0;
  std::erase_if(pipes_, [&](const std::shared_ptr<KernelPipe>& pipe) {
    return pipe.use_count() == 1 && (pipe->size() != 0 || ++spare > most_spare);
  });
}

}  // namespace tickloop::detail
