#pragma once

#include <memory>

#include "base/process.hpp"

namespace tickloop::detail {

/// A pointer to `core` whose last copy calls `on_last_handle_gone`. The core's own tasks do not
/// count.
template <class Core>
std::shared_ptr<Core> user_handle(const std::shared_ptr<Core>& core) {
  return {core.get(), [core](Core* /*same*/) {
            if (core->out_of_reach("a stream, a socket, a Process or a Signals")) {
              leak(core);
            } else {
              core->on_last_handle_gone();
            }
          }};
}

}  // namespace tickloop::detail
