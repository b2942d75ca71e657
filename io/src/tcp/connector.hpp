// Makes a connection to whichever of a host's addresses answers first. Loop thread only.
#pragma once

#include <stop_token>
#include <string>

#include "port/port.hpp"
#include "tcp/endpoint.hpp"

namespace tickloop::detail {

std::string connecting_to(const Address& address);

/// Tries the addresses in turn, the two families alternately. As RFC 8305 advises, it starts the
/// next when one has failed or has been silent for 250 ms, and keeps the earlier ones going.
Promise<Stream> connect_to(const Address& address, std::vector<Endpoint> endpoints,
                           const std::stop_token& stop, Site site);

}  // namespace tickloop::detail
