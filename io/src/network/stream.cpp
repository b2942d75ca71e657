#include "network/stream_core.hpp"
#include "tickloop/network.hpp"

namespace tickloop {

std::string to_string(const Address& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + address.host + "]" : address.host) + ":" + std::to_string(address.port);
}

Stream detail::make_stream(std::unique_ptr<Socket> socket, Site site) {
  return Stream(std::make_shared<StreamCore>(std::move(socket), site));
}

Stream::Stream(const std::shared_ptr<detail::StreamCore>& core)
    : core_(detail::user_handle(core)) {}

detail::StreamCore& Stream::core() const {
  if (!core_) detail::misuse("this Stream is empty or moved from");
  core_->check_thread();
  return *core_;
}

[[gnu::flatten]] Promise<std::string> Stream::read(std::size_t most, const std::stop_token& stop,
                                                   Site site) const {
  return core().read(most, stop, site);
}

// After a system call the processor mispredicts each return, so the fewer frames the better.
[[gnu::flatten]] Promise<void> Stream::write(std::string bytes, const std::stop_token& stop,
                                             Site site) const {
  return core().write(std::move(bytes), false, stop, site);
}

Promise<void> Stream::end(const std::stop_token& stop, Site site) const {
  return core().write({}, true, stop, site);
}

Promise<void> Stream::close(const std::stop_token& stop, Site site) const {
  return core().close(stop, site);
}

void Stream::reset() const { core().reset(); }

const Address& Stream::peer() const { return core().peer(); }

}  // namespace tickloop
