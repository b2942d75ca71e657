#include <optional>
#include <stdexcept>

#include "network/acceptor.hpp"
#include "network/user_handle.hpp"
#include "port/port.hpp"

namespace tickloop {
namespace detail {

class ListenerCore final : public LoopResource,
                           ReadinessListener,
                           WaitSource,
                           public std::enable_shared_from_this<ListenerCore> {
 public:
  ListenerCore(std::unique_ptr<Acceptor> acceptor, Site site)
      : address(acceptor->address), acceptor_(std::move(acceptor)) {
    attach(site, true);
    acceptor_->listener = this;
  }

  Promise<Stream> accept(const std::stop_token& stop, Site site) {
    if (!acceptor_ && !is_cancelled(stop))
      return fail_later<Stream>(failure_of(EBADF, [this] { return describe_wait(); }), site);
    return accepts_.add_new<Stream>(stop, site);
  }

  void on_last_handle_gone() noexcept {
    if (!acceptor_) return;
    acceptor_.reset();
    if (spare_) spare_->reset();  // The program has not accepted it.
    spare_ = std::nullopt;
    clear_timer(retry_timer_);
    rest_of_batch_.try_unlink();
    task_.try_unlink();
    accepts_.cancel_all();
    detach();
  }

  std::string describe() const override { return "listener on " + to_string(address); }
  void on_loop_destroyed() noexcept override { on_last_handle_gone(); }

  const Address address;

 private:
  std::string describe_wait() const override { return "accept on " + to_string(address); }

  void on_ready() noexcept override {
    constexpr int batch = 256;
    left_in_batch_ = batch;
    accept_next();
  }

  void on_ready_later() override { schedule(site()); }

  void on_crash() noexcept override { shared_from_this()->on_last_handle_gone(); }

  void on_take_started(const QueuedWait& accept) noexcept override {
    const Site origin = accept.site;
    if (QueuedWait* first = spare_ ? accepts_.next() : nullptr)
      return first->give<Stream>(*std::exchange(spare_, std::nullopt));
    acceptor_->set_site(origin);
    accepts_ahead_ = acceptor_->may_have_input() && !spare_;
    schedule(origin);
  }

  void schedule(Site site) noexcept {
    if (rest_of_batch_.linked() || !acceptor_->may_have_input()) return;
    task_.site = site;
    run_in_task(task_, Source::io);
  }

  // Each accept is followed by its own checkpoint, in which the caller can ask for the next.
  void accept_next() noexcept {
    if (left_in_batch_-- <= 0) return schedule(site());
    QueuedWait* pending = retry_timer_ == TimerId{} ? accepts_.next() : nullptr;
    const bool accepts_ahead = std::exchange(accepts_ahead_, false) && retry_timer_ == TimerId{};
    if (pending == nullptr && !accepts_ahead) return;
    try {
      std::unique_ptr<Transport> socket;
      const int error = acceptor_->accept(socket);
      if (error == 0 && pending == nullptr) spare_.emplace(std::move(socket), site());
      if (error == EAGAIN) short_since_ = never;
      if (error == EAGAIN || pending == nullptr) return;
      if (error != 0) {
        retry_later();
        if (is_shortage(error)) return note_shortage(pending->site);
        return pending->fail(failure_of(error, [this] { return describe_wait(); }));
      }
      short_since_ = never;
      after_checkpoint(rest_of_batch_);
      pending->give<Stream>(Stream(std::move(socket), site()));
    } catch (...) {
      if (pending != nullptr) pending->fail(std::current_exception());
    }
  }

  /// ENOSPC is the limit on watched descriptors.
  static bool is_shortage(int error) noexcept {
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM ||
           error == ENOSPC;
  }

  // Reports a shortage after the first retry, and again each time its duration has quadrupled.
  void note_shortage(Site origin) noexcept {
    if (short_since_ == never) {
      short_since_ = loop_time();
      reported_shortage_ = {};
    }
    const Duration waited = loop_time() - short_since_;
    if (waited > 4 * reported_shortage_) report_shortage(origin, reported_shortage_ = waited);
  }

  // At the descriptor limit the connection stays queued, so a server that tried again at once would
  // spin.
  void retry_later() {
    const auto resume = [this] {
      retry_timer_ = {};
      on_ready();
    };
    retry_timer_ = run_as_io_at(later(loop_time(), 100ms), TaskInit(resume), site());
  }

  std::unique_ptr<Acceptor> acceptor_;
  WaitQueue<> accepts_{*this};
  MemberMicrotask<ListenerCore, &ListenerCore::accept_next> rest_of_batch_{*this, Site()};
  MemberMicrotask<ListenerCore, &ListenerCore::on_ready> task_{*this, Site()};
  /// If an accept loses a choice before its task runs, the task accepts into `spare_` for the next
  /// call. Otherwise an alternative that is always ready would starve this listener.
  bool accepts_ahead_ = false;
  std::optional<Stream> spare_;
  int left_in_batch_ = 0;
  TimerId retry_timer_;
  TimePoint short_since_ = never;
  Duration reported_shortage_{};
};

void check_options(const ListenOptions& options) {
  if (options.backlog < 0)
    throw std::invalid_argument("tickloop: a listener's backlog cannot be negative");
}

}  // namespace detail

Listener::Listener(detail::Access /*key*/, std::unique_ptr<detail::Acceptor> acceptor, Site site)
    : core_(
          detail::user_handle(std::make_shared<detail::ListenerCore>(std::move(acceptor), site))) {}

detail::ListenerCore& Listener::core() const {
  return detail::checked_core(core_, "this Listener is empty or moved from");
}

Promise<Stream> Listener::accept(const std::stop_token& stop, Site site) const {
  return core().accept(stop, site);
}

void Listener::close() const { core().on_last_handle_gone(); }

void Listener::unref() const { core().set_referenced(false); }

void Listener::ref() const { core().set_referenced(true); }

const Address& Listener::address() const { return core().address; }

}  // namespace tickloop
