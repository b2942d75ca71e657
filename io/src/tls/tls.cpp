#include "tickloop/tls.hpp"

#include <array>

#include "network/stream_core.hpp"
#include "pool/await_at.hpp"
#include "tickloop/timeout.hpp"
#include "tls/tls_transport.hpp"

namespace tickloop {
namespace detail {
namespace {

class TlsCategory final : public std::error_category {
 public:
  const char* name() const noexcept override { return "tls"; }
  std::string message(int code) const override {
    constexpr std::array messages{"no error",
                                  "the certificate has expired, or is not yet valid",
                                  "the certificate is for the wrong name",
                                  "the certificate has an unknown issuer",
                                  "the certificate is not acceptable",
                                  "the connection was cut without close_notify",
                                  "the two sides could not agree"};
    return code >= 0 && std::cmp_less(code, messages.size())
               ? messages.at(static_cast<std::size_t>(code))
               : "unknown error";
  }
};

Promise<Stream> shake_hands(Stream plain, std::shared_ptr<const TlsSettings> settings,
                            Session session, std::stop_token stop, Site site) {
  if (core_of(plain).has_writes()) {
    co_await AwaitAt(plain.drain(stop, site), site);
  }
  auto [lower, unread] = core_of(plain).hand_over();
  const Stream secure(std::make_unique<TlsTransport>(std::move(settings), std::move(session),
                                                     std::move(lower), std::move(unread)),
                      site);
  co_await AwaitAt(core_of(secure).shake_hands(stop, site), site);
  secure.set_limits(core_of(plain).limits);
  secure.set_idle_timeout(core_of(plain).idle_timeout());
  co_return secure;
}

Promise<Stream> start_tls(Stream plain, const TlsContext& context, Session session,
                          const std::stop_token& stop, Site site) {
  const std::shared_ptr<const TlsSettings>& settings = TlsSettings::of(context);
  Address peer = plain.peer();
  auto start = [plain = std::move(plain), settings, session = std::move(session),
                site](std::stop_token limit) mutable {
    return shake_hands(std::move(plain), settings, std::move(session), std::move(limit), site);
  };
  const auto name_the_timeout = [peer =
                                     std::move(peer)](const std::exception_ptr& reason) -> Stream {
    if (code_of(reason) == std::errc::timed_out)
      throw os_error(ETIMEDOUT, "TLS handshake with " + to_string(peer));
    std::rethrow_exception(reason);
  };
  return with_timeout(std::move(start), settings->options.handshake_timeout, stop, site)
      .catch_error(name_the_timeout, site);
}

}  // namespace
}  // namespace detail

std::error_code make_error_code(TlsError error) noexcept {
  // Neither this nor the default context is destroyed, since other loops may run during `exit`.
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): once, for a few bytes
  static const auto* const category = new detail::TlsCategory;
  return {static_cast<int>(error), *category};
}

TlsContext::TlsContext(const TlsOptions& options)
    : settings_(std::make_shared<detail::TlsSettings>(options)) {}

Promise<Stream> tls_connect(Stream stream, const std::string& host, const TlsContext& context,
                            const std::stop_token& stop, Site site) {
  return detail::rejecting_bad_arguments(site, [&] {
    return detail::start_tls(std::move(stream), context,
                             detail::TlsSettings::of(context)->client_session(host), stop, site);
  });
}

Promise<Stream> tls_connect(Stream stream, const std::string& host, const std::stop_token& stop,
                            Site site) {
  static const auto* const defaults = new TlsContext;
  return tls_connect(std::move(stream), host, *defaults, stop, site);
}

Promise<Stream> tls_accept(Stream stream, const TlsContext& context, const std::stop_token& stop,
                           Site site) {
  return detail::rejecting_bad_arguments(site, [&] {
    return detail::start_tls(std::move(stream), context,
                             detail::TlsSettings::of(context)->server_session(), stop, site);
  });
}

TlsInfo tls_info(const Stream& stream) {
  const auto* transport =
      dynamic_cast<const detail::TlsTransport*>(detail::core_of(stream).transport());
  if (transport == nullptr)
    throw std::invalid_argument(
        "tickloop: tls_info needs an open stream of tls_connect or tls_accept");
  return transport->info();
}

}  // namespace tickloop
