#include <list>
#include <stdexcept>

#include "network/acceptor.hpp"
#include "network/lender.hpp"
#include "network/user_handle.hpp"
#include "port/port.hpp"

namespace tickloop {
namespace detail {

class ListenerCore final : public LoopResource,
                           ReadinessListener,
                           WaitSource,
                           Lender<Stream>,
                           public std::enable_shared_from_this<ListenerCore> {
 public:
  ListenerCore(std::unique_ptr<Acceptor> acceptor, Site site)
      : address(acceptor->address), acceptor_(std::move(acceptor)) {
    attach(site, true);
    acceptor_->owner = this;
  }

  Promise<Stream> accept(const std::stop_token& stop, Site site) {
    if (stop.stop_requested()) return cancelled_at_once<Stream>([this] { return describe_wait(); });
    if (!acceptor_)
      return fail_later<Stream>(failure_of(EBADF, [this] { return describe_wait(); }), site);
    accepts_.next();  // Clears away those that were given up on.
    acceptor_->set_site(site);
    schedule(site);
    return accepts_.add_new<Stream>(stop, site);
  }

  void on_last_handle_gone() noexcept {
    if (!acceptor_) return;
    acceptor_.reset();
    clear_timer(retry_timer_);
    if (rest_of_batch_.linked()) rest_of_batch_.unlink();
    accepts_.cancel_all();
    forgive_loans();
    for (const Stream& stream : std::exchange(returned_, {})) stream.reset();
    detach();
  }

  std::string describe() const override { return "listener on " + to_string(address); }
  void on_loop_destroyed() noexcept override { on_last_handle_gone(); }

  const Address address;

 private:
  std::string describe_wait() const override { return "accept on " + to_string(address); }

  void on_ready() override {
    constexpr int batch = 256;
    left_in_batch_ = batch;
    accept_next();
  }

  void on_ready_later() override { schedule(site()); }

  void on_crash() noexcept override { shared_from_this()->on_last_handle_gone(); }

  void schedule(Site site) {
    if (scheduled_ || rest_of_batch_.linked() ||
        (returned_.empty() && !acceptor_->may_have_input()))
      return;
    auto task = [self = shared_from_this()] {
      self->scheduled_ = false;
      self->on_ready();
    };
    enqueue(Source::io, TaskInit(std::move(task)), site);
    scheduled_ = true;
  }

  // Each accept has a checkpoint of its own, so that one which has lost a race takes nothing.
  void accept_next() noexcept {
    const std::shared_ptr<ListenerCore> keep = shared_from_this();
    until_memory_allows([this] { left_in_batch_-- > 0 ? accept_one() : schedule(site()); });
  }

  void accept_one() {
    QueuedWait* pending = acceptor_ && retry_timer_ == TimerId{} ? accepts_.next() : nullptr;
    if (pending == nullptr) return;
    std::unique_ptr<Transport> socket;
    const int error = returned_.empty() ? acceptor_->accept(socket) : 0;
    if (error == EAGAIN) return;
    if (error != 0) {
      retry_later();
      pending->fail(failure_of(error, [this] { return describe_wait(); }));
      return;
    }
    try {
      pending->settle_with([&](PromiseState& promise) {
        lend(static_cast<StateOf<Stream>&>(promise), 0,
             [&] { return socket ? Stream(std::move(socket), site()) : take_returned(); });
      });
    } catch (const std::bad_alloc&) {
      pending->fail(std::current_exception());
    }
    after_checkpoint(rest_of_batch_);
  }

  Stream take_returned() noexcept {
    Stream stream = std::move(returned_.front());
    returned_.pop_front();
    return stream;
  }

  void take_back(Stream& stream, std::uint64_t /*number*/) noexcept override {
    until_memory_allows([&] { returned_.push_back(std::move(stream)); });
    until_memory_allows([&] { schedule(site()); });
  }

  // At the descriptor limit the connection stays queued, so a server that tried again at once would
  // spin.
  void retry_later() {
    const auto resume = [this] {
      retry_timer_ = {};
      on_ready();
    };
    retry_timer_ = start_timer(100ms, TaskInit(resume), site());
  }

  std::unique_ptr<Acceptor> acceptor_;
  WaitQueue<> accepts_{*this};
  MemberMicrotask<ListenerCore, &ListenerCore::accept_next> rest_of_batch_{*this, Site()};
  /// Accepted, but seen by nobody.
  std::list<Stream> returned_;
  int left_in_batch_ = 0;
  bool scheduled_ = false;
  TimerId retry_timer_;
};

void check_options(const ListenOptions& options) {
  if (options.backlog < 0)
    throw std::invalid_argument("tickloop: a listener's backlog cannot be negative");
}

Listener make_listener(std::unique_ptr<Acceptor> acceptor, Site site) {
  return Listener(std::make_shared<ListenerCore>(std::move(acceptor), site));
}

}  // namespace detail

Listener::Listener(const std::shared_ptr<detail::ListenerCore>& core)
    : core_(detail::user_handle(core)) {}

detail::ListenerCore& Listener::core() const {
  if (!core_) detail::misuse("this Listener is empty or moved from");
  core_->check_thread();
  return *core_;
}

Promise<Stream> Listener::accept(const std::stop_token& stop, Site site) const {
  return core().accept(stop, site);
}

void Listener::close() const { core().on_last_handle_gone(); }

void Listener::unref() const { core().set_referenced(false); }

void Listener::ref() const { core().set_referenced(true); }

const Address& Listener::address() const { return core().address; }

}  // namespace tickloop
