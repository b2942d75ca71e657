// What the handles of streams, sockets, processes and signals have in common.
#pragma once

#include <memory>

#include "base/process.hpp"
#include "tickloop/detail/base/misuse.hpp"

namespace tickloop::detail {

/// Returns a pointer to `core` that calls `on_last_handle_gone` when its last copy is destroyed.
/// References held by the core's own tasks do not count.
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

/// Returns a handle's core, after checking that the handle is not empty and is on the right thread.
template <class Core>
Core& checked_core(const std::shared_ptr<Core>& core, const char* complaint_if_empty) {
  if (!core) misuse(complaint_if_empty);
  core->check_thread();
  return *core;
}

}  // namespace tickloop::detail
