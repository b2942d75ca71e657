#include "tickloop/datagram.hpp"

#include <list>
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
    transport_->owner = this;
  }

  /// `spare` is null for a receive of one.
  template <class T>
  Promise<T> receive(Batch* spare, const std::stop_token& stop, Site site) {
    if (is_cancelled(stop)) return cancelled_wait<T>([this] { return describe_wait(); });
    if (!transport_)
      return fail_later<T>(failure_of(EBADF, [this] { return describe_wait(); }), site);
    set_site(site);
    transport_->set_site(site);
    Promise<T> promise = receives_.add_new<T>(stop, site, spare);
    if (!has_buffered()) set_referenced(true);
    return promise;
  }

  Promise<void> send(std::string bytes, const Address* to, const std::stop_token& stop, Site site) {
    constexpr std::size_t most_queued = std::size_t{4} << 20;
    const auto what = [to] { return describe_sending(to); };
    if (stop.stop_requested()) return cancelled_wait<void>(what);
    const int error = !transport_                    ? EBADF
                      : unsent_.empty()              ? transport_->send(bytes, to)
                      : queued_bytes_ >= most_queued ? ENOBUFS
                                                     : EAGAIN;
    if (error != 0 && error != EAGAIN) return fail_later<void>(failure_of(error, what), site);
    Deferred<void> result = with_resolvers();
    if (error == 0) {
      // In a task, so that a loop of sends cannot starve the loop.
      enqueue(Source::io, TaskInit([resolver = std::move(result.resolver)] { resolver.resolve(); }),
              site);
      return std::move(result.promise);
    }
    const auto send = unsent_.insert(
        unsent_.end(), {std::move(bytes), to != nullptr ? std::optional(*to) : std::nullopt,
                        std::move(result.resolver)});
    queued_bytes_ += send->cost();
    after_change();
    const auto withdraw = [this, send] {
      queued_bytes_ -= send->cost();
      unsent_.erase(send);
      after_change();
      return true;
    };
    undo_on_cancel(
        Access::state(result.promise), PendingWait::Role::unowned, stop,
        [] { return describe_sending(nullptr); }, withdraw, site);
    return std::move(result.promise);
  }

  /// Throws unless `change` gives 0.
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
    while (!unsent_.empty()) finish_first_send(ECANCELED);
    detach();
  }

  const Address local;

 private:
  struct Receive final : QueuedWait {
    Receive(Site origin, Batch* room) noexcept : QueuedWait(origin) {
      if (room != nullptr) batch = std::move(*room);
    }

    /// Empty for a receive of one.
    std::optional<Batch> batch;
  };

  struct Send {
    std::string bytes;
    std::optional<Address> to;
    Resolver<void> resolver;

    std::size_t cost() const noexcept { return sizeof(Send) + bytes.size(); }
    const Address* address() const noexcept { return to ? &*to : nullptr; }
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

  bool has_buffered() const noexcept { return next_ < batch_.size(); }

  void on_take_started(const QueuedWait& started) noexcept override {
    Receive* first = has_buffered() || error_ahead_ != 0 ? receives_.next() : nullptr;
    receives_ahead_ = first != &started && transport_->may_have_input();
    try {
      if (first == &started) serve(*first);
    } catch (const std::bad_alloc&) {
      first->fail(std::current_exception());
    }
    after_change();
  }

  void on_ready() noexcept override {
    if (!transport_) return;
    while (!unsent_.empty()) {
      const int error = transport_->send(unsent_.front().bytes, unsent_.front().address());
      if (error == EAGAIN) break;
      finish_first_send(error);
    }
    Receive* receive = receives_.next();
    const bool receives_ahead = std::exchange(receives_ahead_, false) && !has_buffered();
    try {
      if (receive != nullptr) {
        serve(*receive);
      } else if (receives_ahead && error_ahead_ == 0) {
        const int error = transport_->receive(batch_);
        next_ = 0;
        error_ahead_ = error == EAGAIN ? 0 : error;
      }
    } catch (const std::bad_alloc&) {
      if (receive != nullptr) receive->fail(std::current_exception());
    }
    after_change();
  }

  void serve(Receive& receive) {
    Batch& room = receive.batch ? *receive.batch : batch_;
    if (!has_buffered()) {
      if (error_ahead_ == 0 && !transport_->may_have_input()) return;
      const int error = error_ahead_ != 0 ? error_ahead_ : transport_->receive(room);
      if (std::exchange(error_ahead_, 0) == 0 && !receive.batch) next_ = 0;
      if (error == EAGAIN) return;
      if (error != 0) return receive.fail(failure_of(error, [this] { return describe_wait(); }));
    } else if (receive.batch) {
      room.reserve(DatagramTransport::batch);
      for (room.clear(); has_buffered() && room.size() < DatagramTransport::batch;)
        room.push_back(std::move(batch_[next_++]));
    }
    receive.batch ? receive.give<Batch>(Batch(std::move(room)))
                  : receive.give<Datagram>(std::move(batch_[next_++]));
  }

  void finish_first_send(int error) noexcept {
    const Send send = std::move(unsent_.front());
    unsent_.pop_front();
    queued_bytes_ -= send.cost();
    if (error == 0) return Access::state(send.resolver).fulfil();
    Access::state(send.resolver).reject(failure_of(error, [&] {
      return describe_sending(send.address());
    }));
  }

  void after_change() noexcept {
    if (!transport_) return;
    set_referenced(!receives_.empty() || !unsent_.empty());
    task_.site = site();
    if (!receives_.empty() && (has_buffered() || error_ahead_ != 0 || transport_->may_have_input()))
      run_in_task(task_, Source::io);
  }

  std::unique_ptr<DatagramTransport> transport_;
  WaitQueue<Receive> receives_{*this};
  /// The last that the transport gave, of which those from `next_` on are still to be received.
  std::vector<Datagram> batch_;
  std::size_t next_ = 0;
  /// If a receive loses a choice before its task, the task fills `batch_` for the next one.
  /// Otherwise an argument that is always ready would beat it for ever.
  bool receives_ahead_ = false;
  int error_ahead_ = 0;
  std::list<Send> unsent_;
  std::size_t queued_bytes_ = 0;
  MemberMicrotask<DatagramCore, &DatagramCore::on_ready> task_{*this, Site()};
};

void check_options(const DatagramOptions& options) {
  if (options.max_bytes == 0)
    throw std::invalid_argument("tickloop: a datagram socket's max_bytes must be at least 1");
}

DatagramSocket make_datagram_socket(std::unique_ptr<DatagramTransport> transport, Site site) {
  return DatagramSocket(std::make_shared<DatagramCore>(std::move(transport), site));
}

}  // namespace detail

using detail::DatagramTransport;

DatagramSocket::DatagramSocket(const std::shared_ptr<detail::DatagramCore>& core)
    : core_(detail::user_handle(core)) {}

detail::DatagramCore& DatagramSocket::core() const {
  if (!core_) detail::misuse("this DatagramSocket is empty or moved from");
  core_->check_thread();
  return *core_;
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
