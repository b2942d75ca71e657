// For a post that must not be lost, such as a result. Any thread.
#pragma once

#include <chrono>
#include <thread>
#include <utility>

#include "tickloop/detail/inbox.hpp"

namespace tickloop::detail {

/// Goes past the capacity and past `close`, and if there is no memory, waits for some.
template <class F>
void post_persistently(Inbox& inbox, F task, Site site) noexcept {
  while (true) {
    try {
      // NOLINTNEXTLINE(bugprone-use-after-move): a post that throws has not taken the task
      inbox.post(std::move(task), site, Admission::ignore_close);
      return;
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

}  // namespace tickloop::detail
