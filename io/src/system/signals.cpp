#include "tickloop/signals.hpp"

#include <sys/epoll.h>
#include <list>
#include <set>

#include "network/user_handle.hpp"
#include "pool/io_core.hpp"
#include "system/signal_action.hpp"

namespace tickloop {
namespace detail {

class SignalsCore final : public Watcher,
                          WaitSource,
                          IoDependent,
                          public std::enable_shared_from_this<SignalsCore> {
 public:
  SignalsCore(IoCore& io, const std::vector<int>& numbers, Site site) {
    for (const int number : std::set(numbers.begin(), numbers.end())) actions_.emplace_back(number);
    start_watching(edges_.get(), EPOLLIN | EPOLLET, site, false);
    io.dependents.push_back(*this);
  }

  Promise<int> next(const std::stop_token& stop, Site site) {
    if (!attached()) return quietly_cancelled_wait<int>(describe());
    set_site(site);
    Promise<int> promise = waits_.add_new<int>(stop, site);
    on_wait_withdrawn();
    return promise;
  }

  void set_wanted(bool keeps_loop) noexcept {
    keeps_loop_ = keeps_loop;
    on_wait_withdrawn();
  }

  void on_last_handle_gone() noexcept {
    stop_watching_open_descriptor();
    IoDependent::try_unlink();
    actions_.clear();
    waits_.cancel_all_quietly();
    task_.try_unlink();
  }

 private:
  std::string describe() const override { return "wait for a signal"; }
  std::string describe_wait() const override { return describe(); }
  void on_wait_withdrawn() noexcept override { set_referenced(keeps_loop_ && !waits_.empty()); }
  void on_loop_destroyed() noexcept override { on_last_handle_gone(); }

  void on_io_closed() noexcept override {}
  // Stops listening, since Ctrl-C must still end a program that is waiting to flush its output.
  void on_teardown() noexcept override { on_last_handle_gone(); }

  void on_take_started(const QueuedWait& wait) noexcept override {
    task_.site = wait.site;
    serve();
    on_wait_withdrawn();
  }

  void on_events(std::uint32_t /*events*/) override { serve(); }

  void serve() noexcept {
    QueuedWait* wait = waits_.next();
    if (wait == nullptr) return;
    const auto arrived =
        std::ranges::find_if(actions_, [](SignalAction& action) { return action.take_arrival(); });
    if (arrived == actions_.end()) return;
    actions_.splice(actions_.end(), actions_, arrived);  // Rotate, so no signal starves.
    wait->give<int>(arrived->number);
    on_wait_withdrawn();
    if (!waits_.empty()) run_in_task(task_, Source::io);
  }

  Descriptor edges_ = SignalAction::open_edges();
  std::list<SignalAction> actions_;
  WaitQueue<> waits_{*this};
  MemberMicrotask<SignalsCore, &SignalsCore::serve> task_{*this, Site()};
  bool keeps_loop_ = true;
};

}  // namespace detail

Signals::Signals(Io& io, const std::vector<int>& numbers, Site site) {
  detail::core_of(io)->check_usable();
  core_ = detail::user_handle(
      std::make_shared<detail::SignalsCore>(*detail::core_of(io), numbers, site));
}

detail::SignalsCore& Signals::core() const {
  return detail::checked_core(core_, "this Signals is moved from");
}

Promise<int> Signals::next(const std::stop_token& stop, Site site) const {
  return core().next(stop, site);
}

void Signals::close() const { core().on_last_handle_gone(); }

void Signals::unref() const { core().set_wanted(false); }

void Signals::ref() const { core().set_wanted(true); }

}  // namespace tickloop
