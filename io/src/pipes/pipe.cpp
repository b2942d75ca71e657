#include "pipes/pipe.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <algorithm>
#include <array>
#include <climits>
#include <csignal>

#include "base/process.hpp"
#include "network/open_transport.hpp"
#include "network/polled.hpp"

namespace tickloop::detail {
namespace {

/// `write` has no flag against SIGPIPE, nor against SIGXFSZ at the limit of a file's size.
template <class F>
Transfer without_signals(const F& write) noexcept {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const Transfer sent = transfer(write);
  const int raised = sent.error == EPIPE ? SIGPIPE : SIGXFSZ;
  if ((sent.error == EPIPE || sent.error == EFBIG) && sigismember(&before, raised) != 1) {
    const timespec at_once{};
    sigemptyset(&signals);
    sigaddset(&signals, raised);
    sigtimedwait(&signals, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return sent;
}

class Pipe final : public Polled<SystemTransport>, IoDependent {
 public:
  Pipe(Descriptor descriptor, PipeKind kind, std::string name, IoCore* io, Site site)
      : Polled(std::move(descriptor), site), kind_(kind), name_(std::move(name)) {
    readable_ = kind != PipeKind::own;
    if (io != nullptr) io->dependents.push_back(*this);
  }
  // Another descriptor for the same pipe would keep it in the epoll set.
  ~Pipe() override {
    stop_watching_open_descriptor();
    if (IoDependent::linked()) IoDependent::unlink();
  }

  Transfer receive(std::span<char> room) override {
    if (io_is_gone_) return {.error = ECANCELED};
    if (!descriptor_.valid()) return {.error = EBADF};
    Transfer got{.error = EAGAIN};
    if (kind_ == PipeKind::socket) {
      got =
          transfer([&] { return recv(descriptor_.get(), room.data(), room.size(), MSG_DONTWAIT); });
    } else if (kind_ != PipeKind::shared || is_ready(POLLIN, 0ms)) {
      got = transfer([&] { return read(descriptor_.get(), room.data(), room.size()); });
    }
    if (got.error == EAGAIN) readable_ = hung_up_ = false;
    return got;
  }

  Transfer send(std::span<const std::string_view> pieces) override {
    if (!descriptor_.valid()) return {.error = EBADF};
    if (kind_ == PipeKind::shared) {
      if (!is_ready(POLLOUT, 0ms)) return {.error = EAGAIN};
      return without_signals([&] {
        return write(descriptor_.get(), pieces[0].data(),
                     std::min<std::size_t>(pieces[0].size(), PIPE_BUF));
      });
    }
    std::array<iovec, most_pieces> parts;
    std::ranges::transform(pieces, parts.begin(), to_iovec);
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = pieces.size()};
    return without_signals([&] {
      return kind_ == PipeKind::socket
                 ? sendmsg(descriptor_.get(), &message, MSG_DONTWAIT)
                 : writev(descriptor_.get(), parts.data(), static_cast<int>(pieces.size()));
    });
  }

  int end() override {
    stop_watching_open_descriptor();
    descriptor_ = {};
    return 0;
  }

  bool may_have_input() const noexcept override {
    return io_is_gone_ || !descriptor_.valid() || Polled::may_have_input();
  }
  Address peer() const override { return {name_}; }
  void assume_ready() noexcept override { readable_ = readable_ || is_ready(POLLIN, 0ms); }
  void block_for_progress(Duration limit) noexcept override { is_ready(POLLOUT, limit); }
  bool inherited() const noexcept override { return process_id() != process_; }

 private:
  bool is_ready(short events, Duration limit) noexcept {
    pollfd watched{descriptor_.get(), events, 0};
    return uninterrupted([&] { return poll(&watched, 1, static_cast<int>(limit / 1ms)); }) > 0;
  }

  // What is being written goes on.
  void on_io_closed() noexcept override {
    io_is_gone_ = true;
    notify();
  }

  PipeKind kind_;
  std::string name_;
  bool io_is_gone_ = false;
  pid_t process_ = process_id();
};

}  // namespace

Stream pipe_stream(Descriptor descriptor, PipeKind kind, std::string name, IoCore* io, Site site) {
  return Stream(std::make_unique<Pipe>(std::move(descriptor), kind, std::move(name), io, site),
                site);
}

bool can_be_polled(int descriptor) noexcept {
  const Descriptor poller(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{};
  return epoll_ctl(poller.get(), EPOLL_CTL_ADD, descriptor, &event) == 0 || errno != EPERM;
}

}  // namespace tickloop::detail
