#include "tickloop/datagram.hpp"

#include <optional>
#include <stdexcept>

#include "network/datagram_transport.hpp"
#include "network/user_handle.hpp"
#include "port/port.hpp"

namespace tickloop {
namespace detail {

class DatagramCore final : public LoopResource,
                           ReadinessListener,
                           WaitSource,
                           public std::enable_shared_from_this<DatagramCore> {
 public:
  using Batch = std::vector<Datagram>;

  DatagramCore(std::unique_ptr<DatagramTransport> transport, Site site)
      : local(transport->address), transport_(std::move(transport)) {
    attach(site, false);
    transport_->listener = this;
  }

  /// `spare` is null when receiving a single datagram.
  template <class T>
  Promise<T> receive(Batch* spare, const std::stop_token& stop, Site site) {
    if (is_cancelled(stop)) return cancelled_wait<T>([this] { return describe_wait(); });
    if (!transport_)
      return fail_later<T>(failure_of(EBADF, [this] { return describe_wait(); }), site);
    set_site(site);
    transport_->set_site(site);
    Promise<T> promise = receives_.add_new<T>(stop, site, spare);
    if (!has_result()) set_referenced(true);
    return promise;
  }

  Promise<void> send(std::string bytes, const Address* to, const std::stop_token& stop, Site site) {
    constexpr std::size_t most_queued = std::size_t{4} << 20;
    constexpr std::size_t most_datagrams = 262'144;
    const auto what = [to] { return describe_sending(to); };
    if (stop.stop_requested()) return cancelled_wait<void>(what);
    const int error = !transport_       ? EBADF
                      : unsent_.empty() ? transport_->send(bytes, to)
                      : queued_bytes_ >= most_queued || unsent_.size() >= most_datagrams ? ENOBUFS
                                                                                         : EAGAIN;
    if (error != 0 && error != EAGAIN) return fail_later<void>(failure_of(error, what), site);
    if (error == EAGAIN) {
      set_referenced(true);
      return unsent_.add_new<void>(stop, site, std::move(bytes), to, queued_bytes_);
    }
    // Resolve in a task, so that repeated sends cannot starve the loop.
    Deferred<void> result = with_resolvers();
    enqueue(Source::io, TaskInit([resolver = std::move(result.resolver)] { resolver.resolve(); }),
            site);
    return std::move(result.promise);
  }

  /// Throws unless `change` returns 0.
  template <class F>
  void configure(const std::string& what, const F& change) {
    if (const int error = transport_ ? change(*transport_) : EBADF; error != 0)
      throw os_error(error, what);
  }

  void on_last_handle_gone() noexcept {
    if (!transport_) return;
    receives_.start_all();
    transport_.reset();
    task_.try_unlink();
    receives_.cancel_all();
    unsent_.cancel_all();
    detach();
  }

  const Address local;

 private:
  struct Receive final : QueuedWait {
    Receive(Site origin, Batch* room) noexcept : QueuedWait(origin) {
      if (room != nullptr) batch = std::move(*room);
    }

    /// Empty when receiving a single datagram.
    std::optional<Batch> batch;
  };

  struct Send final : QueuedWait {
    Send(Site origin, std::string&& text, const Address* address, std::size_t& total)
        : QueuedWait(origin),
          bytes(std::move(text)),
          to(address != nullptr ? std::optional(*address) : std::nullopt),
          queued_bytes(total) {
      queued_bytes += bytes.size();
    }
    ~Send() override { queued_bytes -= bytes.size(); }

    const Address* address() const noexcept { return to ? &*to : nullptr; }
    std::string describe() const override { return describe_sending(address()); }

    const std::string bytes;
    const std::optional<Address> to;
    std::size_t& queued_bytes;
  };

  static std::string describe_sending(const Address* to) {
    return "send a datagram" + (to != nullptr ? " to " + to_string(*to) : "");
  }
  std::string describe_wait() const override { return "receive on " + to_string(local); }
  std::string describe() const override {
    return receives_.empty() ? describe_sending(nullptr) : describe_wait();
  }
  void on_loop_destroyed() noexcept override { on_last_handle_gone(); }
  void on_wait_withdrawn() noexcept override { after_change(); }
  void on_crash() noexcept override { shared_from_this()->on_last_handle_gone(); }
  void on_ready_later() override { after_change(); }

  bool has_result() const noexcept { return next_ < batch_.size() || error_ != 0; }

  void on_take_started(const QueuedWait& started) noexcept override {
    const bool is_served = has_result() && receives_.next() == &started;
    receives_ahead_ = !is_served && transport_->may_have_input();
    if (is_served) serve(*receives_.first());
    after_change();
  }

  void on_ready() noexcept override {
    if (!transport_) return;
    while (Send* send = unsent_.next()) {
      const int error = transport_->send(send->bytes, send->address());
      if (error == EAGAIN) break;
      error == 0 ? send->give<void>()
                 : send->fail(failure_of(error, [&] { return send->describe(); }));
    }
    Receive* receive = receives_.next();
    if ((std::exchange(receives_ahead_, false) || receive != nullptr) && !has_result()) refill();
    if (receive != nullptr && has_result()) serve(*receive);
    after_change();
  }

  void refill() noexcept try {
    if (!transport_->may_have_input()) return;
    const int error = transport_->receive(batch_);
    error_ = error == EAGAIN ? 0 : error;
    next_ = 0;
  } catch (const std::bad_alloc&) {
    batch_.clear();
    error_ = ENOMEM;
  }

  void serve(Receive& receive) noexcept {
    if (next_ >= batch_.size())
      return receive.fail(failure_of(std::exchange(error_, 0), [this] { return describe_wait(); }));
    if (!receive.batch) return receive.give<Datagram>(Datagram(std::move(batch_[next_++])));
    // The next datagrams are received into the memory that the caller has passed in.
    batch_.erase(batch_.begin(), batch_.begin() + static_cast<std::ptrdiff_t>(next_));
    next_ = receive.batch->size();
    receive.give<Batch>(std::exchange(batch_, std::move(*receive.batch)));
  }

  void after_change() noexcept {
    if (!transport_) return;
    set_referenced(!receives_.empty() || !unsent_.empty());
    task_.site = site();
    if (!receives_.empty() && (has_result() || transport_->may_have_input()))
      run_in_task(task_, Source::io);
  }

  std::unique_ptr<DatagramTransport> transport_;
  WaitQueue<Receive> receives_{*this};
  /// The last batch from the transport. Datagrams from `next_` on have not been delivered yet.
  std::vector<Datagram> batch_;
  std::size_t next_ = 0;
  /// If a receive loses a choice before its task runs, the task fills `batch_` for the next
  /// receive. Otherwise an alternative that is always ready would starve this socket.
  bool receives_ahead_ = false;
  int error_ = 0;
  std::size_t queued_bytes_ = 0;
  WaitQueue<Send> unsent_{*this, AnyWaitQueue::Kind::writes};
  MemberMicrotask<DatagramCore, &DatagramCore::on_ready> task_{*this, Site()};
};

void check_options(const DatagramOptions& options) {
  if (options.max_bytes == 0)
    throw std::invalid_argument("tickloop: a datagram socket's max_bytes must be at least 1");
}

}  // namespace detail

using detail::DatagramTransport;

DatagramSocket::DatagramSocket(detail::Access /*key*/, std::unique_ptr<DatagramTransport> transport,
                               Site site)
    : core_(
          detail::user_handle(std::make_shared<detail::DatagramCore>(std::move(transport), site))) {
}

detail::DatagramCore& DatagramSocket::core() const {
  return detail::checked_core(core_, "this DatagramSocket is empty or moved from");
}

Promise<void> DatagramSocket::send_to_address(std::string bytes, const Address& to,
                                              const std::stop_token& stop, Site site) const {
  return core().send(std::move(bytes), &to, stop, site);
}

Promise<void> DatagramSocket::send(std::string bytes, const std::stop_token& stop,
                                   Site site) const {
  return core().send(std::move(bytes), nullptr, stop, site);
}

Promise<Datagram> DatagramSocket::receive(const std::stop_token& stop, Site site) const {
  return core().receive<Datagram>(nullptr, stop, site);
}

Promise<std::vector<Datagram>> DatagramSocket::receive_batch(std::vector<Datagram> spare,
                                                             const std::stop_token& stop,
                                                             Site site) const {
  return core().receive<std::vector<Datagram>>(&spare, stop, site);
}

void DatagramSocket::connect(const std::string& host, std::uint16_t port) const {
  const Address peer{host, port};
  core().configure("connect a datagram socket to " + to_string(peer),
                   [&](DatagramTransport& transport) { return transport.connect(peer); });
}

void DatagramSocket::join_group(const std::string& group, const std::string& interface) const {
  core().configure("join the group " + group, [&](DatagramTransport& transport) {
    return transport.set_membership(group, interface, true);
  });
}

void DatagramSocket::leave_group(const std::string& group, const std::string& interface) const {
  core().configure("leave the group " + group, [&](DatagramTransport& transport) {
    return transport.set_membership(group, interface, false);
  });
}

void DatagramSocket::close() const { core().on_last_handle_gone(); }

const Address& DatagramSocket::local() const { return core().local; }

}  // namespace tickloop
