// Delivers a stop request on a `std::stop_token`, from any thread, to the loop's thread.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "tickloop/site.hpp"

namespace tickloop::detail {

struct Core;

/// `on_stop` is called at once for a stop on the loop's thread, and in a task for a stop on any
/// other thread. So a listener must check `stop_requested` before it consumes or starts anything.
class StopListener {
 public:
  /// Any thread.
  bool stop_requested() const noexcept { return stop_.stop_requested(); }

 protected:
  StopListener() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero `callback_`
  ~StopListener() { stop_listening(); }

  /// Never calls `on_stop` before returning. If `token` equals `heard_anyway`, no callback is
  /// registered, because the listener learns of that stop in another way.
  void listen(const std::stop_token& token, const std::stop_token& heard_anyway,
              Site site) noexcept {
    if (!token.stop_possible()) return;
    stop_ = token;
    if (token != heard_anyway) add_callback(site);
  }
  void stop_listening() noexcept {
    if (callback_) remove_callback();
  }
  virtual void on_stop() noexcept = 0;

 private:
  struct OnStop {
    StopListener* listener;
    Core* loop;
    Site site;
    void operator()() const noexcept;
  };

  void add_callback(Site site) noexcept;
  void remove_callback() noexcept;

  std::stop_token stop_;
  std::optional<std::stop_callback<OnStop>> callback_;
  /// Lets a task posted by another thread detect that this listener has stopped listening.
  std::shared_ptr<StopListener*> self_for_task_;
  bool listening_ = false;
};

}  // namespace tickloop::detail
