#include "fetch/multi.hpp"

#include <sys/epoll.h>

#include "fetch/download.hpp"

namespace tickloop::detail {
namespace {

constexpr std::size_t spare_connections = 64;

}  // namespace

Multi::Multi(MultiHandle handle) : multi_(std::move(handle)) {
  attach(Site(), false);
  // On a shared HTTP/2 connection, libcurl would buffer all the data of a paused download.
  curl_multi_setopt(multi_.get(), CURLMOPT_PIPELINING, long{CURLPIPE_NOTHING});
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
}

void Multi::add(CURL* handle, Download& download, Site site) {
  set_site(on_time_.site = site);
  clear_timer(std::exchange(idle_timer_, {}));
  curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, on_open);
  curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, &download);
  curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, on_close);
  curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, this);
  curl_easy_setopt(handle, CURLOPT_RESOLVER_START_FUNCTION, on_lookup);
  curl_easy_setopt(handle, CURLOPT_RESOLVER_START_DATA, this);
  downloads_[handle] = &download;
  // libcurl's limit counts the connections that are in use too.
  most_downloads_ = std::max(most_downloads_, downloads_.size());
  curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS,
                    static_cast<long>(most_downloads_ + spare_connections));
  if (curl_multi_add_handle(multi_.get(), handle) == CURLM_OK) return;
  downloads_.erase(handle);
  throw std::bad_alloc();
}

void Multi::remove(CURL* handle) noexcept try {
  if (downloads_.erase(handle) == 0) return;
  curl_multi_remove_handle(multi_.get(), handle);
  if (downloads_.empty() && most_downloads_ > spare_connections)
    idle_timer_ = run_as_io_at(later(loop_time(), 10s), TaskInit([this] { close(); }), site());
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the connections stay
}

void Multi::fail_all() noexcept {
  const std::shared_ptr<Multi> keep = weak_from_this().lock();
  while (!downloads_.empty()) downloads_.begin()->second->give_up(ECANCELED);
}

void Multi::close() noexcept {
  const std::shared_ptr<Multi> keep = weak_from_this().lock();
  fail_all();
  for (const auto& [number, socket] : sockets_) socket->want(0, site());
  multi_.reset();
  for (const auto& [number, socket] : std::exchange(sockets_, {})) socket->want(0, site());
  silent_ = {};
  clear_timer(std::exchange(timer_, {}));
  clear_timer(std::exchange(idle_timer_, {}));
  on_time_.try_unlink();
  detach();
}

const std::shared_ptr<CurlSocket>& Multi::socket_at(curl_socket_t number) {
  if (!sockets_.contains(number))
    sockets_.emplace(number, std::make_shared<CurlSocket>(
                                 number, [this](int ready, int events) { act(ready, events); }));
  return sockets_.at(number);
}

curl_socket_t Multi::on_open(void* download, curlsocktype /*purpose*/,
                             curl_sockaddr* address) noexcept try {
  Download& opener = *static_cast<Download*>(download);
  Descriptor made(socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol));
  if (!made.valid()) {
    if (errno != EAFNOSUPPORT) opener.socket_error = errno;
    return CURL_SOCKET_BAD;
  }
  Multi& multi = opener.multi();
  multi.unwanted_.push_back(multi.socket_at(made.get()));
  multi.socket_at(made.get())->on_opened();
  return made.release();
} catch (const std::bad_alloc&) {
  return CURL_SOCKET_BAD;
}

int Multi::on_close(void* self, curl_socket_t number) noexcept {
  Multi& multi = *static_cast<Multi*>(self);
  if (const auto known = multi.sockets_.extract(number)) known.mapped()->want(0, multi.site());
  return ::close(number);
}

int Multi::on_lookup(void* /*resolver*/, void* /*reserved*/, void* self) noexcept try {
  static_cast<Multi*>(self)->lookups_.emplace_back();
  return 0;
} catch (const std::bad_alloc&) {
  return 1;
}

int Multi::on_socket(CURL* handle, curl_socket_t number, int wanted, void* self,
                     void* /*data*/) noexcept {
  Multi& multi = *static_cast<Multi*>(self);
  const std::uint32_t events = ((wanted & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                               ((wanted & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U);
  if (events == 0 && !multi.sockets_.contains(number)) return 0;
  for (const NextDescriptorPair& pair : multi.lookups_) {
    if (pair.first() == number) pair.close_on_exec();
  }
  const auto download = multi.downloads_.find(handle);
  try {
    const std::shared_ptr<CurlSocket>& socket = multi.socket_at(number);
    socket->want(events, multi.site());
    if (events == 0) multi.unwanted_.push_back(socket);
    if (events != 0 && download != multi.downloads_.end()) download->second->socket = socket;
  } catch (const std::exception&) {
    // Returning an error would permanently end every download.
    if (download != multi.downloads_.end()) download->second->is_unwatched = true;
    multi.has_unwatched_ = true;
  }
  return 0;
}

int Multi::on_timer(CURLM* /*multi*/, long milliseconds, void* self) noexcept try {
  Multi& multi = *static_cast<Multi*>(self);
  clear_timer(std::exchange(multi.timer_, {}));
  if (milliseconds < 0) return 0;
  const auto task = [&multi] {
    if (!multi.on_time_.linked()) multi.on_time_.run();
  };
  multi.timer_ = run_as_io_at(later(loop_time(), std::chrono::milliseconds(milliseconds)),
                              TaskInit(task), multi.site());
  return 0;
} catch (const std::bad_alloc&) {
  return -1;
}

const Descriptor& Multi::silent_socket() noexcept {
  if (silent_[0].valid()) return silent_[0];
  silent_ = socket_pair();
  const int least = 1;
  setsockopt(silent_[0].get(), SOL_SOCKET, SO_SNDBUF, &least, sizeof least);
  while (write(silent_[0].get(), "", 1) == 1) {
  }
  return silent_[0];
}

void Multi::act(curl_socket_t number, int events) noexcept try {
  const std::shared_ptr<Multi> keep = shared_from_this();
  int count = 0;
  if (curl_multi_socket_action(multi_.get(), number, events, &count) != CURLM_OK) fail_all();
  lookups_.clear();
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
    if (message->msg == CURLMSG_DONE)
      downloads_.at(message->easy_handle)->finish(message->data.result);
  }
  for (CURL* handle : std::exchange(full_, {})) {
    const auto found = downloads_.find(handle);
    if (found != downloads_.end() && found->second->socket)
      found->second->socket->hold(silent_socket());
  }
  for (auto each = downloads_.begin(); has_unwatched_ && each != downloads_.end();) {
    Download& download = *(each++)->second;
    if (download.is_unwatched) download.give_up(std::max(descriptor_shortage(), ENOMEM));
  }
  has_unwatched_ = false;
  for (const std::weak_ptr<CurlSocket>& each : std::exchange(unwanted_, {})) {
    if (const std::shared_ptr<CurlSocket> socket = each.lock()) socket->watch_if_idle(site());
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): only libcurl checks that one
}

}  // namespace tickloop::detail
