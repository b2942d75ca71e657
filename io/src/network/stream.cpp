#include "tickloop/stream.hpp"

#include <stdexcept>

#include "network/stream_core.hpp"
#include "network/user_handle.hpp"

namespace tickloop {

using detail::Wanted;
using detail::WriteQueue;
using Then = WriteQueue::Then;

namespace {

/// Starts a read that needs room for at least one byte.
template <class T>
Promise<T> start_read(detail::StreamCore& core, const Wanted& wanted, const std::stop_token& stop,
                      Site site) {
  if (wanted.size == 0) [[unlikely]]
    return detail::bad_argument<T>("a read of 0 bytes would look like the end of the stream", site);
  return core.read<T>(wanted, stop, site);
}

}  // namespace

std::string to_string(const Address& address) {
  if (address.port == 0 && address.host.find_first_of("/@ ") != std::string::npos)
    return address.host;
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + address.host + "]" : address.host) + ":" + std::to_string(address.port);
}

ReleasedStream::ReleasedStream(int descriptor)
    : parts_(std::make_shared<detail::ReleasedParts>(
          detail::ReleasedParts{detail::Descriptor(descriptor)})) {}

int ReleasedStream::descriptor() const noexcept { return parts_ ? parts_->socket.get() : -1; }

Stream::Stream(std::unique_ptr<Transport> transport, Site site) {
  if (!transport) throw std::invalid_argument("tickloop: a Stream needs a Transport, not null");
  core_ = detail::user_handle(std::make_shared<detail::StreamCore>(std::move(transport), site));
}

detail::StreamCore& Stream::core() const {
  if (detail::checked_core(core_, "this Stream is empty or moved from").in_transport())
    detail::misuse("a Transport must not call its own Stream; throw, or give an error");
  return *core_;
}

[[gnu::flatten]] Promise<std::string> Stream::read(std::size_t most, const std::stop_token& stop,
                                                   Site site) const {
  return start_read<std::string>(core(), {Wanted::Kind::some, most}, stop, site);
}

Promise<std::size_t> Stream::read_into(std::span<char> room, const std::stop_token& stop,
                                       Site site) const {
  return start_read<std::size_t>(core(), {Wanted::Kind::into, room.size(), {}, room.data()}, stop,
                                 site);
}

Promise<std::string> Stream::read_exactly(std::size_t size, const std::stop_token& stop,
                                          Site site) const {
  detail::StreamCore& source = core();
  if (size == 0 && !detail::is_cancelled(stop)) return Promise<std::string>::resolve("");
  return source.read<std::string>({Wanted::Kind::exactly, size}, stop, site);
}

Promise<std::string> Stream::read_until(std::string_view delimiter, std::size_t limit,
                                        const std::stop_token& stop, Site site) const {
  detail::StreamCore& source = core();
  if (delimiter.empty())
    return detail::bad_argument<std::string>("read_until needs a delimiter", site);
  return start_read<std::string>(source, {Wanted::Kind::until, limit, delimiter}, stop, site);
}

Promise<std::size_t> Stream::read_more(const std::stop_token& stop, Site site) const {
  return core().read<std::size_t>({Wanted::Kind::more}, stop, site);
}

std::string_view Stream::buffered() const { return core().reads().buffered(); }

void Stream::skip(std::size_t size) const {
  if (size > buffered().size())
    throw std::out_of_range("tickloop: skip() of more bytes than are buffered");
  core_->reads().consume(size);
}

bool Stream::send(std::string_view bytes, Site site) const {
  return core().send(bytes.size(), [&](WriteQueue& queue) { queue.append(bytes); }, site);
}

bool Stream::send(const Bytes& bytes, Site site) const {
  return core().send(bytes.size(), [&](WriteQueue& queue) { queue.add(bytes); }, site);
}

bool Stream::send_owned(std::string&& bytes, Site site) const {
  return core().send(bytes.size(), [&](WriteQueue& queue) { queue.add(std::move(bytes)); }, site);
}

Promise<void> Stream::drain(const std::stop_token& stop, Site site) const {
  return core().write({}, {}, Then::report, stop, site);
}

std::size_t Stream::queued_bytes() const { return core().queued_bytes(); }

Promise<void> Stream::write(std::string bytes, const std::stop_token& stop, Site site) const {
  return core().write(std::move(bytes), {}, Then::report, stop, site);
}

Promise<void> Stream::write(const Bytes& bytes, const std::stop_token& stop, Site site) const {
  return core().write({}, bytes, Then::report, stop, site);
}

Promise<void> Stream::end(const std::stop_token& stop, Site site) const {
  const bool is_shared = core().medium() == detail::Medium::standard;
  return core_->write({}, {}, is_shared ? Then::report : Then::end, stop, site);
}

Promise<void> Stream::close(const std::stop_token& stop, Site site) const {
  return core().close(stop, site);
}

void Stream::reset() const { core().reset(); }

Promise<void> Stream::closed(const std::stop_token& stop, Site site) const {
  return core().wait_for_end(stop, site);
}

ReleasedStream Stream::release() const { return core().release(); }

void Stream::set_idle_timeout(Delay limit) const { core().set_idle_timeout(limit.length()); }

void Stream::set_limits(StreamLimits limits) const { core().limits = limits; }

const Address& Stream::peer() const { return core().peer; }

const Address& Stream::local() const { return core().local; }

PeerCredentials Stream::peer_credentials() const { return core().peer_credentials(); }

}  // namespace tickloop
