// A load in another process, on another CPU than the server's.
#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <asio.hpp>
#include <csignal>
#include <functional>

#include "base/descriptor.hpp"
#include "lab/stress/cpus.hpp"

namespace bench {

/// The two ends of a connection on loopback. They block, and have Nagle's algorithm off.
inline std::pair<tickloop::detail::Descriptor, tickloop::detail::Descriptor> connected_sockets() {
  asio::io_context context;
  asio::ip::tcp::acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
  asio::ip::tcp::socket client(context);
  client.connect(acceptor.local_endpoint());
  asio::ip::tcp::socket server = acceptor.accept();
  for (auto* end : {&client, &server}) end->set_option(asio::ip::tcp::no_delay(true));
  return {tickloop::detail::Descriptor(client.release()),
          tickloop::detail::Descriptor(server.release())};
}

/// While it lives, a child runs `body` on the last CPU, and this thread has the first.
class ClientProcess {
 public:
  explicit ClientProcess(const std::function<void()>& body) : child_(fork()) {
    tickloop::lab::run_only_on({child_ == 0 ? cpus_.back() : cpus_.front()});
    if (child_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    _exit(0);
  }
  ClientProcess(const ClientProcess&) = delete;
  ClientProcess& operator=(const ClientProcess&) = delete;
  ~ClientProcess() {
    if (child_ > 0) kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
    tickloop::lab::run_only_on(cpus_);
  }

 private:
  std::vector<std::size_t> cpus_ = tickloop::lab::allowed_cpus();
  pid_t child_;
};

}  // namespace bench
