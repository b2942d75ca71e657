#include <list>

#include "network/socket.hpp"
#include "tickloop/detail/cancellation.hpp"
#include "tickloop/detail/descriptor.hpp"
#include "tickloop/detail/port.hpp"

namespace tickloop {
namespace detail {

class ListenerCore final : public Hold,
                           PollableOwner,
                           public std::enable_shared_from_this<ListenerCore> {
 public:
  ListenerCore(Engine& engine, std::unique_ptr<Acceptor> acceptor, Site site)
      : address(acceptor->address), acceptor_(std::move(acceptor)) {
    attach(engine, site, true);
    acceptor_->owner = this;
  }

  Promise<Stream> accept(const std::stop_token& stop, Site site) {
    if (!acceptor_)
      return fail_later<Stream>(std::make_exception_ptr(os_error(EBADF, accepting())), site);
    Deferred<Stream> result = with_resolvers<Stream>();
    acceptor_->set_site(site);
    if (acceptor_->may_have_input())
      enqueue(Source::io, TaskInit([self = shared_from_this()] { self->pump(); }), site);
    const auto place = accepts_.insert(accepts_.end(), std::move(result.resolver));
    cancel_on(
        stop, result.promise, [this] { return accepting(); },
        [this, place] { accepts_.erase(place); }, site);
    return std::move(result.promise);
  }

  void release() noexcept {
    if (!acceptor_) return;
    acceptor_.reset();
    clear_timer(*engine(), rest_);
    for (; !accepts_.empty(); accepts_.pop_front())
      Access::state(accepts_.front()).reject(cancellation_of([this] { return accepting(); }));
    detach();
  }

  [[nodiscard]] std::string describe() const override {
    return "listener on " + to_string(address);
  }
  void end_with_loop() noexcept override { release(); }

  const Address address;

 private:
  [[nodiscard]] std::string accepting() const { return "accept on " + to_string(address); }

  void on_ready() override { shared_from_this()->pump(); }

  void pump() {
    for (; acceptor_ && !accepts_.empty() && rest_ == TimerId{}; accepts_.pop_front()) {
      std::unique_ptr<Socket> socket;
      const int error = acceptor_->accept(socket);
      if (error == EAGAIN) return;
      if (error == 0) {
        accepts_.front().resolve(make_stream(*engine(), std::move(socket), site()));
      } else {
        rest();
        accepts_.front().reject(os_error(error, accepting()));
      }
    }
  }

  // At the descriptor limit the connection stays queued, so a server that tried again at once would
  // spin.
  void rest() {
    const auto resume = [this] {
      rest_ = {};
      shared_from_this()->pump();
    };
    rest_ = start_timer(*engine(), std::chrono::milliseconds(100), TaskInit(resume), site());
  }

  std::unique_ptr<Acceptor> acceptor_;
  std::list<Resolver<Stream>, HeapAllocator<Resolver<Stream>>> accepts_;
  TimerId rest_;
};

Listener make_listener(Engine& engine, std::unique_ptr<Acceptor> acceptor, Site site) {
  return Listener(std::make_shared<ListenerCore>(engine, std::move(acceptor), site));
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

void Listener::close() const { core().release(); }

void Listener::unref() const { core().set_referenced(false); }

void Listener::ref() const { core().set_referenced(true); }

const Address& Listener::address() const { return core().address; }

}  // namespace tickloop
