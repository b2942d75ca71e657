// The owner behind a `Scope`. Loop thread only, once it has been given work.
#pragma once

#include <functional>
#include <optional>

#include "sync/pending_wait.hpp"
#include "tickloop/scope.hpp"

namespace tickloop::detail {

class ScopeCore final : public Owner, StopListener {
 public:
  ScopeCore(ScopeOptions settings, const std::stop_token& parent);
  ~ScopeCore() override;

  /// Joins the loop, or the simulated host, of the running code.
  void attach();
  bool is_on_its_thread() const noexcept { return thread_ == &current_context; }
  void cancel_own_work() noexcept;
  /// For the end of its `Scope`. It may delete this.
  void release() noexcept;

  /// The body of a `with_scope` is not `spawned`, since it may `join` the rest.
  void add_member(PromiseState& work, Permit place, bool queued, bool spawned, Site site);
  Promise<void> join(bool closes, const std::stop_token& stop, Site site);

  /// Why a wait for all its work must reject, or null. A failure counts as known from then on.
  std::exception_ptr take_failure(bool reports_cancellation, const char* what, Site site) noexcept;

  const ScopeOptions options;
  /// Only with a limit.
  std::optional<Semaphore> places;
  /// The `with_scope` that is to be queued whenever this is idle, or null.
  Work* call = nullptr;

 private:
  class Join;
  class Member;

  void on_stop() noexcept override { cancel({"its Scope"}); }
  void on_idle() noexcept override;
  void on_cancelled() noexcept override { on_idle(); }
  void on_detached() noexcept override { stop_listening(); }
  void on_ended() noexcept override { delete this; }
  void for_each_waiter(const std::function<void(Work*)>& visit) override;
  void release_joiners() noexcept;

  const std::stop_token parent_token_;
  std::optional<std::stop_callback<std::function<void()>>> link_;
  const void* thread_ = nullptr;
  std::size_t unsettled_ = 0;
  List<Join, ScopeCore> joiners_;
  std::exception_ptr failure_;
  bool failure_is_known_ = false;
};

}  // namespace tickloop::detail
