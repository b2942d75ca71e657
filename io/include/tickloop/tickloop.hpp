// All of tickloop: link `tickloop::tickloop`.
#pragma once

#include "tickloop/cores.hpp"
#include "tickloop/faults.hpp"
#include "tickloop/http.hpp"
#include "tickloop/io.hpp"
#include "tickloop/process.hpp"
#include "tickloop/runtime.hpp"
#include "tickloop/signals.hpp"
#include "tickloop/simulated_network.hpp"
#include "tickloop/standard_streams.hpp"
#include "tickloop/tcp_network.hpp"
#include "tickloop/tls.hpp"
#include "tickloop/worker_pool.hpp"
