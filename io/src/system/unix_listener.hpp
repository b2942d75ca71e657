// A listening Unix socket and its file. Loop thread only.
#pragma once

#include <memory>
#include <string>

#include "network/acceptor.hpp"

namespace tickloop::detail {

std::unique_ptr<Acceptor> listen_on_path(const std::string& path, int backlog, Site site);

}  // namespace tickloop::detail
