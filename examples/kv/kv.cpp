#include "kv.hpp"

#include <sstream>

namespace kv {
namespace {

using namespace std::chrono_literals;

/// Throws if the stream ends first.
tl::Promise<std::string> read_line(tl::Stream stream) {
  std::string line = co_await stream.read_until("\n", 1024);
  if (line.empty()) throw std::system_error(std::make_error_code(std::errc::bad_message));
  co_return line;
}

}  // namespace

tl::Promise<void> Server::serve(tl::Listener listener) {
  try {
    while (true) converse(co_await listener.accept());
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::operation_canceled) throw;
  }
}

tl::Promise<void> Server::converse(tl::Stream stream) {
  try {
    const std::string request = co_await read_line(stream);
    co_await stream.write(answer(request));
  } catch (const std::system_error&) {
    stream.reset();  // The client will try again.
  }
}

std::string Server::answer(const std::string& request) {
  std::string id;
  std::string key;
  long amount = 0;
  if (!(std::istringstream(request) >> id >> key >> amount)) return "bad request\n";
  if (naive_ || !replies_.contains(id))
    replies_[id] = std::to_string(values_[key] += amount) + '\n';
  return replies_[id];
}

tl::Promise<long> Client::add(std::string key, long amount) {
  constexpr int most_attempts = 50;
  const std::string request =
      std::to_string(++requests_) + ' ' + key + ' ' + std::to_string(amount) + '\n';
  for (int attempts = 1;; ++attempts) {
    try {
      const auto once = [&] { return attempt(request); };
      co_return co_await tl::with_timeout(once, 1s);
    } catch (const std::system_error&) {
      if (attempts == most_attempts) throw;
    }

    ++retries_;
    co_await tl::sleep_for(50ms);
  }
}

tl::Promise<long> Client::attempt(std::string request) {
  const tl::Stream stream = co_await network_.connect(server_.host, server_.port);
  co_await stream.write(std::move(request));
  co_return std::stol(co_await read_line(stream));
}

}  // namespace kv
