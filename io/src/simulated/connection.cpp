#include "simulated/connection.hpp"

#include <algorithm>
#include <limits>

namespace tickloop::detail {
namespace {

constexpr std::size_t nobody = 2;

/// Linux's default.
constexpr std::size_t segment_size = 1460;

}  // namespace

/// The transport on one end of a connection.
class Connection::Socket final : public Transport {
 public:
  Socket(std::shared_ptr<Connection> connection, std::size_t side, Address local, Address peer)
      : connection_(std::move(connection)),
        side_(side),
        local_(std::move(local)),
        peer_(std::move(peer)) {}
  ~Socket() override { connection_->close(side_, aborted_); }

  bool may_have_input() const noexcept override {
    return !end_.unread.empty() || end_.peer_ended || end_.error != 0;
  }
  Transfer receive(std::span<char> room) override { return connection_->receive(side_, room); }
  Transfer send(std::span<const std::string_view> pieces) override {
    return connection_->send(side_, pieces);
  }
  bool has_peer_ended() override { return end_.peer_ended || end_.error != 0; }
  Address local() const override { return local_; }
  Address peer() const override { return peer_; }
  int end() override { return connection_->end(side_); }
  void abort() noexcept override { aborted_ = true; }
  std::size_t undelivered() const noexcept override { return end_.undelivered; }

 private:
  Medium medium() const noexcept override { return Medium::tcp; }
  // Reports process id 1, since the real id would differ from run to run.
  std::optional<PeerCredentials> credentials() const override {
    if (!connection_->is_local_) return std::nullopt;
    return PeerCredentials{1, geteuid(), getegid()};
  }
  void note_encrypted() noexcept override { connection_->is_encrypted_ = true; }

  std::shared_ptr<Connection> connection_;
  std::size_t side_;
  const End& end_ = connection_->ends_[side_];
  Address local_;
  Address peer_;
  bool aborted_ = false;
};

Connection::Connection(SimulatedHost& client, const ConnectOptions& clients_options,
                       SimulatedHost& server, const ListenOptions& servers_options, bool is_local,
                       Site site)
    : network_(client.network.shared_from_this()), site_(site), is_local_(is_local) {
  // By default, half of the window is the sender's buffer, and the rest is the receiver's.
  const auto window = [whole = network_->window()](std::size_t send, std::size_t receive) {
    constexpr std::size_t most = std::numeric_limits<int>::max();
    return (send != 0 ? std::min(send, most) : whole / 2) +
           (receive != 0 ? std::min(receive, most) : whole - whole / 2);
  };
  ends_[0].window = window(clients_options.send_buffer, servers_options.receive_buffer);
  ends_[1].window = window(servers_options.send_buffer, clients_options.receive_buffer);
  ends_[0].host = &client;
  ends_[1].host = &server;
  for (End& end : ends_) {
    end.connection = this;
    if (&end == &ends_[0] || &client != &server) end.host->connections.push_back(end);
  }
}

std::unique_ptr<Transport> Connection::open(std::size_t side, Address local, Address peer) {
  auto socket =
      std::make_unique<Socket>(shared_from_this(), side, std::move(local), std::move(peer));
  ends_[side].socket = socket.get();
  return socket;
}

bool Connection::joins(const SimulatedHost& a, const SimulatedHost& b) const noexcept {
  return (ends_[0].host == &a && ends_[1].host == &b) ||
         (ends_[0].host == &b && ends_[1].host == &a);
}

Transfer Connection::receive(std::size_t side, std::span<char> room) {
  End& end = ends_[side];
  if (end.unread.empty())
    return {.error = end.peer_ended ? 0 : end.error != 0 ? end.error : EAGAIN};
  std::size_t count = std::min(room.size(), end.unread.size());
  if (network_->random.chance(0.5)) count = 1 + network_->random.below(count);
  if (const std::size_t freed = end.read_since_update + count; freed > ends_[1 - side].window / 4) {
    transmit(side, 1 - side, {}, [this, side, freed](Packet& /*empty*/) {
      ends_[1 - side].unacknowledged -= freed;
      wake(1 - side);
    });
    end.read_since_update = 0;
  } else {
    end.read_since_update = freed;
  }
  const auto taken = end.unread.begin() + static_cast<std::ptrdiff_t>(count);
  std::copy(end.unread.begin(), taken, room.begin());
  end.unread.erase(end.unread.begin(), taken);
  return {count};
}

Transfer Connection::send(std::size_t side, std::span<const std::string_view> pieces) {
  End& end = ends_[side];
  if (end.error != 0) return {.error = end.error};
  const std::size_t room = std::min(segment_size, end.window - end.unacknowledged);
  std::string segment;
  for (std::size_t index = 0; index < pieces.size() && segment.size() < room; ++index)
    segment += pieces[index].substr(0, room - segment.size());
  const std::size_t count = segment.size();
  if (count == 0) {
    probe_if_stuck(side);
    return {.error = EAGAIN};
  }
  send_segment(side, std::move(segment));
  end.unacknowledged += count;
  end.undelivered += count;
  return {count};
}

int Connection::end(std::size_t side) {
  End& end = ends_[side];
  if (end.error == 0 && !std::exchange(end.has_ended, true)) send_segment(side, {});
  return end.error;
}

void Connection::close(std::size_t side, bool abort) noexcept {
  End& closing = ends_[side];
  closing.socket = nullptr;
  closing.closed = true;
  try {
    if (closing.error == 0 && (abort || !closing.unread.empty())) {
      send_reset(side, false);
    } else {
      end(side);
    }
    probe_if_stuck(1 - side);
  } catch (const std::bad_alloc&) {
    ends_[1 - side].error = ECONNRESET;
  }
}

void Connection::transmit(std::size_t side, std::size_t waiter, std::string bytes,
                          Packet::Arrival on_arrival) {
  if (!network_->running() || !ends_[side].host->up()) return;
  auto packet = std::make_unique<Packet>(*ends_[side].host, *ends_[1 - side].host, site_,
                                         std::move(bytes), std::move(on_arrival));
  packet->is_local = is_local_;
  packet->is_encrypted = is_encrypted_;
  const auto is_wanted = [this, waiter] { return waiter != nobody && ends_[waiter].error == 0; };
  packet->retry = {200ms, 15, shared_from_this(), is_wanted,
                   [this, waiter] { fail(waiter, ETIMEDOUT); }};
  network_->send(std::move(packet));
}

void Connection::send_segment(std::size_t side, std::string bytes) {
  transmit(side, side, std::move(bytes),
           [this, side, number = ends_[side].segments_sent](Packet& arrived) {
             take_segment(1 - side, number, std::move(arrived.bytes));
           });
  ++ends_[side].segments_sent;
}

void Connection::take_segment(std::size_t side, std::uint64_t number, std::string bytes) {
  End& end = ends_[side];
  if (end.error != 0 || (end.closed && !bytes.empty())) {
    send_reset(side, true);
    return;
  }
  end.early.emplace(number, std::move(bytes));
  for (; !end.early.empty() && end.early.begin()->first == end.segments_received;
       ++end.segments_received) {
    const std::string segment = std::move(end.early.extract(end.early.begin()).mapped());
    end.unread.insert(end.unread.end(), segment.begin(), segment.end());
    end.peer_ended = segment.empty();
    ends_[1 - side].undelivered -= segment.size();
    if (end.peer_ended) wake_later(1 - side);
  }
  wake(side);
}

void Connection::send_reset(std::size_t side, bool answers) {
  // As in Linux, an end that has seen its peer finish gets EPIPE.
  transmit(side, answers ? 1 - side : nobody, {}, [this, side](Packet& /*empty*/) {
    fail(1 - side, ends_[1 - side].peer_ended ? EPIPE : ECONNRESET);
  });
}

void Connection::probe_if_stuck(std::size_t side) {
  End& end = ends_[side];
  const End& peer = ends_[1 - side];
  const bool stuck =
      end.error == 0 && end.unacknowledged == end.window && (peer.closed || peer.error != 0);
  if (stuck && !std::exchange(end.probing, true))
    transmit(side, side, {}, [this, side](Packet& /*empty*/) { send_reset(1 - side, true); });
}

void Connection::fail(std::size_t side, int error) {
  if (ends_[side].error == 0) ends_[side].error = error;
  probe_if_stuck(1 - side);
  wake(side);
}

void Connection::wake(std::size_t side) const {
  const Transport* socket = ends_[side].socket;
  if (socket != nullptr) socket->notify_now();
}

void Connection::wake_later(std::size_t side) {
  if (ends_[side].socket != nullptr)
    enqueue(Source::io, TaskInit([self = shared_from_this(), side] { self->wake(side); }), site_);
}

void Connection::lose_ends_on(const SimulatedHost& host) {
  for (End& end : ends_) {
    if (end.host == &host) end.error = ECANCELED;
  }
  for (const std::size_t side : {0U, 1U}) probe_if_stuck(side);
}

void Connection::tell_of_crash(const SimulatedHost& host) noexcept {
  for (const End& end : ends_) {
    if (end.host == &host && end.socket != nullptr && end.socket->listener != nullptr)
      end.socket->listener->on_crash();
  }
}

void Connection::break_off(int error) {
  for (const std::size_t side : {0U, 1U}) {
    if (ends_[side].error != 0) continue;
    ends_[side].error = error;
    wake_later(side);
  }
}

}  // namespace tickloop::detail
