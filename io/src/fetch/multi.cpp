#include "fetch/multi.hpp"

#include <fcntl.h>
#include <sys/epoll.h>

#include "fetch/download.hpp"

namespace tickloop::detail {

// libcurl 7.88 closes a socket that is still connecting before it tells us, when the number can be
// another file's. So a socket that waits only to be writable is watched through a copy.
class Multi::Socket final : public Watcher, public std::enable_shared_from_this<Socket> {
 public:
  Socket(Multi& multi, curl_socket_t socket, std::uint32_t events)
      : multi_(multi),
        socket_(socket),
        events_(events),
        copy_(events == EPOLLOUT ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1) {
    start_watching(copy_.valid() ? copy_.get() : socket, events, multi.site(), false);
  }

  /// libcurl is about to close it, or no longer waits for it.
  void stop() noexcept { stop_watching_open_descriptor(); }

 private:
  std::string describe() const override { return "a connection of an HttpClient"; }
  void on_events(std::uint32_t events) override {
    const std::shared_ptr<Socket> keep = shared_from_this();
    const bool hung_up = (events & (EPOLLHUP | EPOLLERR)) != 0;
    events = hung_up ? events_ : events;
    multi_.act(socket_, ((events & EPOLLIN) != 0 ? CURL_CSELECT_IN : 0) |
                            ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
    rearm(events_);
  }

  Multi& multi_;
  curl_socket_t socket_;
  std::uint32_t events_;
  Descriptor copy_;
};

Multi::Multi() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  attach(Site(), false);
  if (started == CURLE_OK) multi_ = curl_multi_init();
  if (multi_ == nullptr) throw std::runtime_error("tickloop: libcurl could not start");
  constexpr long idle_connections = 64;
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, idle_connections);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
}

void Multi::check_usable() const {
  check_thread();
  if (!attached()) misuse("this HttpClient's Loop has been destroyed");
}

void Multi::add(CURL* handle, Download& download, Site site) {
  set_site(site);
  downloads_[handle] = &download;
  if (curl_multi_add_handle(multi_, handle) != CURLM_OK) throw std::bad_alloc();
}

void Multi::remove(CURL* handle) noexcept {
  if (downloads_.erase(handle) != 0) curl_multi_remove_handle(multi_, handle);
}

void Multi::fail_all() noexcept {
  const std::shared_ptr<Multi> keep = weak_from_this().lock();
  while (!downloads_.empty()) downloads_.begin()->second->give_up();
}

void Multi::close() noexcept {
  const std::shared_ptr<Multi> keep = weak_from_this().lock();
  fail_all();
  curl_multi_cleanup(std::exchange(multi_, nullptr));
  for (const auto& [number, socket] : std::exchange(sockets_, {})) socket->stop();
  clear_timer(timer_);
  detach();
}

int Multi::on_socket(CURL* /*handle*/, curl_socket_t socket, int wanted, void* self,
                     void* /*data*/) noexcept try {
  Multi& multi = *static_cast<Multi*>(self);
  const std::uint32_t events = ((wanted & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                               ((wanted & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U);
  if (const auto former = multi.sockets_.extract(socket)) former.mapped()->stop();
  if (events != 0) multi.sockets_.emplace(socket, std::make_shared<Socket>(multi, socket, events));
  return 0;
} catch (const std::exception&) {
  return -1;
}

int Multi::on_timer(CURLM* /*multi*/, long milliseconds, void* self) noexcept try {
  Multi& multi = *static_cast<Multi*>(self);
  clear_timer(std::exchange(multi.timer_, {}));
  if (milliseconds < 0) return 0;
  multi.timer_ =
      run_as_io_at(later(loop_time(), std::chrono::milliseconds(milliseconds)),
                   TaskInit([&multi] { multi.act(CURL_SOCKET_TIMEOUT, 0); }), multi.site());
  return 0;
} catch (const std::bad_alloc&) {
  return -1;
}

void Multi::act(curl_socket_t socket, int events) {
  const std::shared_ptr<Multi> keep = shared_from_this();
  int count = 0;
  if (curl_multi_socket_action(multi_, socket, events, &count) != CURLM_OK) fail_all();
  while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
    if (message->msg == CURLMSG_DONE)
      downloads_.at(message->easy_handle)->finish(message->data.result);
  }
}

}  // namespace tickloop::detail
