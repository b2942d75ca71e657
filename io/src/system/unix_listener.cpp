// A listening Unix socket and its file. Loop thread only.
#include <sys/stat.h>
#include <filesystem>

#include "pool/io_core.hpp"
#include "system/stream_socket.hpp"
#include "tickloop/tcp_network.hpp"

namespace tickloop {
namespace detail {
namespace {

class UnixAcceptor final : public SocketAcceptor {
 public:
  UnixAcceptor(Descriptor socket, std::filesystem::path file, Site site)
      : SocketAcceptor(std::move(socket), site), file_(std::move(file)) {
    lstat(file_.c_str(), &status_);
  }
  // The socket is still open here, so its file's inode number cannot have been reused.
  ~UnixAcceptor() override {
    struct stat now{};
    if (process_id() == process_ && lstat(file_.c_str(), &now) == 0 &&
        now.st_dev == status_.st_dev && now.st_ino == status_.st_ino)
      ::unlink(file_.c_str());
  }

 private:
  std::filesystem::path file_;
  struct stat status_{};
  pid_t process_ = process_id();
};

/// Whether `path` is the file of a socket that has been closed.
bool is_stale(const std::string& path, const Endpoint& endpoint) noexcept {
  struct stat status{};
  if (path[0] == '@' || lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode))
    return false;
  // Probe with the wrong socket type, so that a live listener does not receive a connection.
  const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), endpoint.get(), endpoint.size) != 0 && errno == ECONNREFUSED;
}

std::unique_ptr<SocketAcceptor> listen_on_path(const std::string& path, int backlog, Site site) {
  const std::string what = "listen on " + path;
  const Endpoint endpoint = unix_endpoint(path, what);
  Descriptor socket = open_stream_socket(AF_UNIX);
  const auto try_bind = [&] {
    return socket.valid() && bind(socket.get(), endpoint.get(), endpoint.size) == 0 ? 0 : errno;
  };
  int error = try_bind();
  if (error == EADDRINUSE && is_stale(path, endpoint))
    error = unlink(path.c_str()) == 0 ? try_bind() : errno;
  if (error == 0 && listen(socket.get(), backlog) != 0) error = errno;
  if (error != 0) throw os_error(error, what);
  if (path[0] == '@') return std::make_unique<SocketAcceptor>(std::move(socket), site);
  return std::make_unique<UnixAcceptor>(std::move(socket), std::filesystem::absolute(path), site);
}

}  // namespace
}  // namespace detail

Listener TcpNetwork::open_unix_listener(const std::string& path, const ListenOptions& options,
                                        Site site) {
  io_->check_usable();
  detail::check_options(options);
  auto acceptor = detail::listen_on_path(path, options.backlog, site);
  acceptor->unix_options = options;
  return detail::Access::make<Listener>(std::move(acceptor), site);
}

}  // namespace tickloop
