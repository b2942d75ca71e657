// Runs libraries that are written for Asio, such as Beast, on a loop with no `io_context`.
//
// It uses standalone Asio if one of its headers has been included first, or if there is no Boost.
// Otherwise it uses Boost.Asio, from Boost 1.74 on. There is nothing more to link.
#pragma once

#include "tickloop/detail/asio/executor.hpp"     // AsioExecutor
#include "tickloop/detail/asio/stream.hpp"       // AsioStream
#include "tickloop/detail/asio/use_promise.hpp"  // use_promise
