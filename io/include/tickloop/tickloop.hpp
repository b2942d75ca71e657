// All of tickloop: link `tickloop::tickloop`.
#pragma once

#include "tickloop/io.hpp"
#include "tickloop/runtime.hpp"
#include "tickloop/simulated_network.hpp"
#include "tickloop/tcp_network.hpp"
#include "tickloop/worker_pool.hpp"
