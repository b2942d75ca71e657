// The implementation of `Sender::call`.
#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <thread>
#include <utility>

#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/remote_resolver.hpp"
#include "tickloop/sender.hpp"
#include "tickloop/timeout.hpp"

namespace tickloop {
namespace detail {

/// State shared by the calling loop and the called loop. Any thread.
class RemoteCall {
 public:
  /// Called on the called loop's thread. Returns false if the call has been revoked.
  bool begin() noexcept;
  /// Called when the task has returned or suspended.
  void leave_stack() noexcept;

  /// Called by the caller. If the task has already begun, stops the token and returns false.
  bool revoke() noexcept;
  void block_while_on_stack() const noexcept;

  [[nodiscard]] std::stop_token token() const noexcept { return stop_.get_token(); }

 private:
  enum class Stage : std::uint8_t { queued, revoked, on_stack, left_stack };

  std::atomic<Stage> stage_{Stage::queued};
  std::thread::id thread_;
  std::stop_source stop_;
};

/// Lets `stop` and the current owner cancel the call. Returns null if either is already cancelled.
std::shared_ptr<RemoteCall> start_call(PromiseState& answer, const std::stop_token& stop,
                                       Site site);

}  // namespace detail

template <class F>
PromiseFrom<detail::ValueWithToken<F>, F> Sender::call(F&& task, const std::stop_token& stop,
                                                       Site site) const {
  using T = detail::ValueWithToken<F>;
  auto full = detail::with_optional_arguments<std::stop_token>(std::forward<F>(task));
  const Deferred<T> answer = with_resolvers<T>();
  auto& state = detail::Access::state(answer.promise);
  std::shared_ptr<detail::RemoteCall> call = detail::start_call(state, stop, site);
  if (!call) return answer.promise;

  auto run = [call = std::move(call), full = std::move(full), site,
              resolver =
                  detail::remote_resolver_of(state, detail::RemoteUse::call, site)]() mutable {
    if (!call->begin()) return;
    const detail::OnExit leave([&] { call->leave_stack(); });
    const Promise<T> work = detail::call_as_child(
        detail::ChildKind::remote_call,
        [kept = std::move(full), token = call->token()]() mutable { return kept(token); },
        Duration::max(), call->token(), site);
    const auto send_back = [resolver](detail::StateOf<T>& outcome, detail::StateOf<void>& done,
                                      Site /*site*/) {
      outcome.rejected() ? resolver.reject(outcome.reason()) : resolver.resolve(outcome.take());
      done.fulfil();
    };
    detail::react<Promise<void>>(detail::Access::state(work), site, send_back);
  };
  post(std::move(run), site);  // A refused post destroys the resolver, which rejects.
  return answer.promise;
}

}  // namespace tickloop
