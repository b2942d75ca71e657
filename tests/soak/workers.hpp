// The kinds of work in a soak.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <tickloop/tickloop.hpp>
#include <vector>

namespace soak {

namespace tl = tickloop;
using namespace std::chrono_literals;

inline void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

inline void ignore_timeout(const std::exception_ptr& reason) {
  try {
    std::rethrow_exception(reason);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::timed_out) throw;
  }
}

struct World {
  tl::Loop& loop;
  tl::Io& io;
  std::filesystem::path folder;
};

/// Works until its token is stopped, or it is destroyed.
using Worker = tl::Promise<void> (*)(World, std::stop_token);

std::vector<Worker> workers();

}  // namespace soak
