#include "fetch/curl_setup.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "http/backend.hpp"

namespace tickloop::detail {
namespace {

bool is_socket_or_pipe(int number) noexcept {
  struct stat status{};
  return fstat(number, &status) == 0 && (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode));
}

bool is_readable(int number) noexcept {
  pollfd watched{number, POLLIN, 0};
  return poll(&watched, 1, 0) == 1 && watched.revents == POLLIN;
}

/// `kind` is "CERTIFICATE" or "PRIVATE KEY".
std::string read_pem(const char* option, const std::filesystem::path& path,
                     const std::string& kind) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  const std::string what = std::string("tickloop: the ") + option + " \"" + path.native() + '"';
  if (text.view().find(kind + "-----") == std::string_view::npos)
    throw std::invalid_argument(what + " cannot be read, or has no " + lower_case(kind) +
                                " in PEM");
  if (kind != "CERTIFICATE" && (text.view().find("BEGIN ENCRYPTED") != std::string_view::npos ||
                                text.view().find(",ENCRYPTED") != std::string_view::npos))
    throw std::invalid_argument(what + " has an encrypted key");
  return text.str();
}

}  // namespace

ClientSettings::ClientSettings(const HttpOptions& options) : HttpOptions(options) {
  if (!ca_file.empty()) read_pem("ca_file", ca_file, "CERTIFICATE");
  if (!certificate_file.empty() || !key_file.empty()) {
    certificate = read_pem("certificate_file", certificate_file, "CERTIFICATE");
    key = key_file.empty() ? read_pem("certificate_file", certificate_file, "PRIVATE KEY")
                           : read_pem("key_file", key_file, "PRIVATE KEY");
  }
  if (unix_socket.size() >= sizeof(sockaddr_un::sun_path) ||
      unix_socket.find('\0') != std::string::npos)
    throw std::invalid_argument("tickloop: the unix_socket has over 107 bytes, or a null byte");
  if (!unix_socket.empty()) proxy = "";
}

std::array<Descriptor, 2> socket_pair() noexcept {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

NextDescriptorPair::NextDescriptorPair() noexcept {
  const auto ends = socket_pair();
  numbers_ = {ends[0].get(), ends[1].get()};
}

bool NextDescriptorPair::close_on_exec() const noexcept {
  const auto is_inherited = [](int number) { return (fcntl(number, F_GETFD) & FD_CLOEXEC) == 0; };
  // If the flag is set, `first` is a connection, or libcurl has set the flag itself. The second
  // number may then belong to another thread.
  if (!is_inherited(first())) return true;
  for (const int number : numbers_) {
    if (!is_inherited(number) || !is_socket_or_pipe(number)) return false;
    fcntl(number, F_SETFD, FD_CLOEXEC);
  }
  return true;
}

int descriptor_shortage() noexcept {
  const auto ends = socket_pair();
  return !ends[0].valid() && (errno == EMFILE || errno == ENFILE) ? errno : 0;
}

void start_libcurl() {
  static const CURLcode started = [] {
    // If libcurl uses OpenSSL, stop OpenSSL from freeing its state in `exit`, while loops on other
    // threads may still use it.
    constexpr std::uint64_t no_atexit = 0x0008'0000;
    if (void* start = dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto"))
      reinterpret_cast<int (*)(std::uint64_t, const void*)>(start)(no_atexit, nullptr);
    return curl_global_init(CURL_GLOBAL_DEFAULT);
  }();
  if (started != CURLE_OK) throw std::runtime_error("tickloop: libcurl could not start");
}

MultiHandle make_multi_handle() {
  // Retry, since another thread may take one of the descriptor numbers first.
  constexpr int most_tries = 8;
  for (int tries = 1;; ++tries) {
    const NextDescriptorPair pair;
    MultiHandle multi(curl_multi_init(), curl_multi_cleanup);
    if (!multi) throw os_error(descriptor_shortage() != 0 ? EMFILE : ENOMEM, "start libcurl");
    // CURLMOPT_QUICK_EXIT, without which newer versions wait for a lookup when the handle is
    // freed.
    constexpr auto quick_exit = static_cast<CURLMoption>(21);
    curl_multi_setopt(multi.get(), quick_exit, 1L);
    const bool is_found = !is_readable(pair.first()) &&
                          curl_multi_wakeup(multi.get()) == CURLM_OK && is_readable(pair.first()) &&
                          pair.close_on_exec();
    if (is_found || tries == most_tries) return multi;
  }
}

void set_trusted_issuers(CURL* handle, const HttpOptions& options) noexcept {
  // With a directory of issuers as well as a file, libcurl would read the file again for each
  // connection.
  char* systems_file = nullptr;
  curl_easy_getinfo(handle, CURLINFO_CAINFO, &systems_file);
  if (!options.ca_file.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, options.ca_file.c_str());
  if (!options.ca_file.empty() || systems_file != nullptr)
    curl_easy_setopt(handle, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
}

// A multi handle caches the certificates that its first handshake loads. So start a dummy handshake
// with a Unix socket of our own, which sends nothing.
MultiHandle make_secure_multi_handle(const HttpOptions& options) {
  MultiHandle multi = make_multi_handle();
  const EasyHandle easy(curl_easy_init(), curl_easy_cleanup);
  const Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  auto* const address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  // Binding without a path makes the kernel pick an abstract address.
  if (!easy || bind(listener.get(), address, sizeof name.sun_family) != 0 ||
      listen(listener.get(), 1) != 0 || getsockname(listener.get(), address, &size) != 0)
    return multi;
  const curl_opensocket_callback open = [](void*, curlsocktype, curl_sockaddr*) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  };
  curl_easy_setopt(easy.get(), CURLOPT_URL, "https://127.0.0.1/");
  curl_easy_setopt(easy.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(easy.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy.get(), CURLOPT_TIMEOUT, 5L);
  curl_easy_setopt(easy.get(), CURLOPT_OPENSOCKETFUNCTION, open);
  curl_easy_setopt(easy.get(), CURLOPT_ABSTRACT_UNIX_SOCKET, &name.sun_path[1]);
  set_trusted_issuers(easy.get(), options);
  curl_multi_add_handle(multi.get(), easy.get());
  Descriptor peer;
  for (int running = 1; curl_multi_perform(multi.get(), &running) == CURLM_OK && running != 0;) {
    if (!peer.valid()) peer = Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    shutdown(peer.get(), SHUT_WR);
    curl_multi_poll(multi.get(), nullptr, 0, 1, nullptr);
  }
  curl_multi_remove_handle(multi.get(), easy.get());
  return multi;
}

}  // namespace tickloop::detail
