// Downloads several URLs at once, and writes their bodies to standard output in order.
// Usage: example-fetch [--ca FILE] URL...
#include <CLI/CLI.hpp>
#include <cstdio>
#include <deque>
#include <tickloop/tickloop.hpp>

namespace {

namespace tl = tickloop;

/// A download that waits for its turn is paused, and holds little memory.
constexpr std::size_t most_at_once = 16;

tl::Promise<void> print_body(tl::Settled<tl::Response> fetched, tl::Stream output) {
  if (!fetched.value) std::rethrow_exception(fetched.reason);
  const tl::Response& response = *fetched.value;
  if (!response.ok())
    throw std::runtime_error("fetch " + response.url + ": status " +
                             std::to_string(response.status));
  while (true) {
    std::string bytes = co_await response.body.read();
    if (bytes.empty()) co_return;
    co_await output.write(std::move(bytes));
  }
}

/// It stops at the first failure, since the output would have a gap.
tl::Promise<void> download(tl::HttpClient client, std::vector<std::string> urls,
                           tl::Stream output) {
  std::deque<tl::Promise<tl::Settled<tl::Response>>> started;
  for (std::size_t next = 0; next < urls.size() || !started.empty(); started.pop_front()) {
    while (next < urls.size() && started.size() < most_at_once)
      started.push_back(tl::settled(client.fetch(urls[next++])));
    tl::Settled<tl::Response> fetched = co_await std::move(started.front());
    const tl::Promise<void> printed = print_body(std::move(fetched), output);
    co_await printed;
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    tl::HttpOptions options;
    std::vector<std::string> urls;
    CLI::App app("Downloads URLs at once, and writes their bodies to standard output in order.");
    app.add_option("--ca", options.ca_file, "The issuers to trust, in place of the system's");
    app.add_option("URL", urls)->required();
    CLI11_PARSE(app, argc, argv);

    tl::Loop loop;
    tl::Io io(loop);
    loop.run_until(download(tl::HttpClient(io, options), urls, tl::standard_output(io)));
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "example-fetch: %s\n", error.what()));
    return 1;
  }
}
