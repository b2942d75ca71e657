#include "network/pending_reads.hpp"
#include "network/socket.hpp"
#include "port/port.hpp"

namespace tickloop {
namespace detail {

class ListenerCore final : public LoopResource,
                           PollableOwner,
                           Readable,
                           public std::enable_shared_from_this<ListenerCore> {
 public:
  ListenerCore(std::unique_ptr<Acceptor> acceptor, Site site)
      : address(acceptor->address), acceptor_(std::move(acceptor)) {
    attach(site, true);
    acceptor_->owner = this;
  }

  Promise<Stream> accept(const std::stop_token& stop, Site site) {
    if (stop.stop_requested())
      return cancelled_at_once<Stream>([this] { return describe_reading(); });
    if (!acceptor_)
      return fail_later<Stream>(failure_of(EBADF, [this] { return describe_reading(); }), site);
    accepts_.next();  // Clears away those that were given up on.
    acceptor_->set_site(site);
    schedule(site);
    return accepts_.add(1, stop, site);
  }

  void release() noexcept {
    if (!acceptor_) return;
    acceptor_.reset();
    clear_timer(rest_);
    accepts_.cancel_all();
    detach();
  }

  [[nodiscard]] std::string describe() const override {
    return "listener on " + to_string(address);
  }
  void on_loop_destroyed() noexcept override { release(); }

  const Address address;

 private:
  [[nodiscard]] std::string describe_reading() const override {
    return "accept on " + to_string(address);
  }

  void on_ready() override { shared_from_this()->pump(); }

  void schedule(Site site) {
    if (scheduled_ || !acceptor_->may_have_input()) return;
    auto task = [self = shared_from_this()] {
      self->scheduled_ = false;
      self->pump();
    };
    enqueue(Source::io, TaskInit(std::move(task)), site);
    scheduled_ = true;
  }

  // Each accept is served in a task of its own, so that one which has lost a race takes nothing.
  void pump() {
    PendingReads<Stream>::Read* read = acceptor_ && rest_ == TimerId{} ? accepts_.next() : nullptr;
    if (read == nullptr) return;
    std::unique_ptr<Socket> socket;
    const int error = acceptor_->accept(socket);
    if (error == EAGAIN) return;
    if (error != 0) {
      rest();
      read->fail(failure_of(error, [this] { return describe_reading(); }));
      return;
    }
    read->give(make_stream(std::move(socket), site()));
    if (!accepts_.empty()) schedule(site());
  }

  // At the descriptor limit the connection stays queued, so a server that tried again at once would
  // spin.
  void rest() {
    const auto resume = [this] {
      rest_ = {};
      shared_from_this()->pump();
    };
    rest_ = start_timer(std::chrono::milliseconds(100), TaskInit(resume), site());
  }

  std::unique_ptr<Acceptor> acceptor_;
  PendingReads<Stream> accepts_{*this};
  bool scheduled_ = false;
  TimerId rest_;
};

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

void Listener::close() const { core().release(); }

void Listener::unref() const { core().set_referenced(false); }

void Listener::ref() const { core().set_referenced(true); }

const Address& Listener::address() const { return core().address; }

}  // namespace tickloop
