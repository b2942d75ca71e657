// Makes a connection to whichever of a host's addresses answers first. Loop thread only.
#pragma once

#include <stop_token>
#include <string>

#include "port/port.hpp"
#include "system/endpoint.hpp"
#include "tickloop/network.hpp"

namespace tickloop::detail {

std::string connecting_to(const Address& address);

/// Tries the addresses in order, alternating the two families. As RFC 8305 advises, it starts the
/// next attempt when one has failed or has been silent for 250 ms, and keeps earlier attempts
/// going. A Unix listener whose backlog is full is retried, since there is no event when it has
/// room.
Promise<Stream> connect_to(const Address& address, std::vector<Endpoint> endpoints,
                           const ConnectOptions& options, const std::stop_token& stop, Site site);

}  // namespace tickloop::detail
