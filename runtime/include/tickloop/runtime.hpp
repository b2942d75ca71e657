// All of tickloop that needs no oneTBB: link `tickloop::runtime`.
#pragma once

#include "tickloop/combinators.hpp"
#include "tickloop/loop.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/sender.hpp"
#include "tickloop/sleep.hpp"
