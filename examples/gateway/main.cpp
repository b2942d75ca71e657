// A gateway on loopback for files and another server, with or without TLS, until Ctrl-C.
#include <CLI/CLI.hpp>
#include <iostream>

#include "gateway.hpp"

namespace {

namespace tl = tickloop;

tl::Promise<void> serve(tl::Scope& clients, gateway::Gateway& server, tl::Listener listener,
                        const tl::Signals& signals) {
  while (true) {
    const auto event = co_await tl::select(signals.next(), listener.accept());
    if (event.index() == 0) co_return clients.cancel();
    // A client that has gone or is silent is no failure of the server.
    clients.spawn(
        [&server, client = std::get<1>(event)] { return tl::settled(server.converse(client)); });
  }
}

void run(std::uint16_t port, gateway::Settings settings) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Signals signals(io, {SIGINT, SIGTERM});
  gateway::Gateway server(io, std::move(settings));
  const tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", port);
  std::cout << "Listening on " << to_string(listener.address()) << '\n' << std::flush;
  loop.run_until(tl::with_scope(
      [&](tl::Scope& clients) { return serve(clients, server, listener, signals); }));
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint16_t port = 0;
  gateway::Settings settings;
  std::string certificate;
  CLI::App app("Answers HTTP GET on loopback: /health, /proxy/..., and files.");
  app.add_option("port", port, "0 picks a free one")->required();
  app.add_option("--root", settings.root, "The directory of files")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--upstream", settings.upstream, "The port on loopback that answers /proxy/...");
  app.add_option("--certificate", certificate, "A PEM file with a chain and its key, for TLS");
  CLI11_PARSE(app, argc, argv);
  if (!certificate.empty()) settings.tls.emplace(tl::TlsOptions{.certificates = {{certificate}}});
  run(port, std::move(settings));
} catch (const std::exception& failure) {
  std::cerr << "example-gateway: " << failure.what() << '\n';
  return 1;
}
