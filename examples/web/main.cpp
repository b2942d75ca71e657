// A web service on loopback, with Beast and a loop on each core, until SIGTERM or Ctrl-C.
#include <CLI/CLI.hpp>
#include <iostream>

#include "service.hpp"

int main(int argc, char** argv) try {
  web::Settings settings;
  std::size_t loops = 1;
  CLI::App app(
      "Serves a directory, a WebSocket echo at /echo and figures at /metrics, on loopback.");
  app.add_option("PORT", settings.port, "0 picks a free one")->required();
  app.add_option("DIRECTORY", settings.root)->required()->check(CLI::ExistingDirectory);
  app.add_option("--loops", loops, "Threads")->check(CLI::Range(1, 256));
  app.add_option("--certificate", settings.certificate,
                 "A PEM file with a chain and its key, for TLS. It is read again when it changes");
  CLI11_PARSE(app, argc, argv);
  // Refuses a bad certificate before any loop starts. It also fills OpenSSL's table of algorithm
  // names, whose readers synchronise from 3.5 on by atomics that ThreadSanitizer cannot see.
  if (!settings.certificate.empty()) {
    const tickloop::TlsContext checked({.certificates = {{settings.certificate}}});
  }
  tickloop::run_on_cores(loops,
                         [&](tickloop::CoreLoop& core) { return web::serve(core, settings); },
                         {.io = {.grace = std::chrono::seconds(5)}});
} catch (const std::exception& failure) {
  std::cerr << "example-web: " << failure.what() << '\n';
  return 1;
}
