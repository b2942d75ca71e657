// For a post that must not be lost, such as a result. Any thread.
#pragma once

#include <chrono>
#include <thread>
#include <utility>

#include "inbox/inbox.hpp"

namespace tickloop::detail {

template <class F>
void until_memory_allows(const F& action) noexcept {
  while (true) {
    try {
      action();
      return;
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

/// Goes past the capacity and past `close`, and if there is no memory, waits for some.
template <class F>
void post_persistently(Inbox& inbox, F task, Site site) noexcept {
  // A post that throws has not taken the task.
  until_memory_allows(
      [&] { inbox.post(TaskInit(std::move(task)), site, Admission::ignore_close); });
}

}  // namespace tickloop::detail
