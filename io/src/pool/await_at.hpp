#pragma once

#include <coroutine>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

/// Awaits a promise at the user's source location, since a monitor must never show the library's.
template <class T>
class AwaitAt {
 public:
  AwaitAt(Promise<T> promise, Site site)
      : awaiter_(std::move(promise).operator co_await()), site_(site) {}

  bool await_ready() const noexcept { return awaiter_.await_ready(); }
  template <class P>
  void await_suspend(std::coroutine_handle<P> coroutine) {
    awaiter_.await_suspend(coroutine, site_);
  }
  T await_resume() { return awaiter_.await_resume(); }

 private:
  Awaiter<T> awaiter_;
  Site site_;
};

}  // namespace tickloop::detail
