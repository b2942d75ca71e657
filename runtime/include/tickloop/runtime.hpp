// All of tickloop that needs no oneTBB: link `tickloop::runtime`.
#pragma once

#include "tickloop/async_generator.hpp"
#include "tickloop/channel.hpp"
#include "tickloop/combinators.hpp"
#include "tickloop/events.hpp"
#include "tickloop/loop.hpp"
#include "tickloop/monitor.hpp"
#include "tickloop/mutation_observer.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/random.hpp"
#include "tickloop/remote_resolver.hpp"
#include "tickloop/scope.hpp"
#include "tickloop/seeds.hpp"
#include "tickloop/semaphore.hpp"
#include "tickloop/sender.hpp"
#include "tickloop/sleep.hpp"
#include "tickloop/timeout.hpp"
