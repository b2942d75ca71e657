// What the handles of streams, sockets, processes and signals have in common.
#pragma once

#include <memory>

#include "base/process.hpp"
#include "tickloop/detail/base/misuse.hpp"

namespace tickloop::detail {

/// A pointer to `core` whose last copy calls `on_last_handle_gone`. The core's own tasks do not
/// count.
template <class Core>
std::shared_ptr<Core> user_handle(const std::shared_ptr<Core>& core) {
  return {core.get(), [core](Core* /*same*/) {
            if (core->out_of_reach("a stream, a socket, a Process, a Signals or a PathWatch")) {
              leak(core);
            } else {
              core->on_last_handle_gone();
            }
          }};
}

/// The core of a handle, for a call that a user made.
template <class Core>
Core& checked_core(const std::shared_ptr<Core>& core, const char* complaint_if_empty) {
  if (!core) misuse(complaint_if_empty);
  core->check_thread();
  return *core;
}

}  // namespace tickloop::detail
