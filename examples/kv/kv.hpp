// A key-value server and a client that retries, written against `tl::Network` alone.
//
// A request is a line "ID KEY AMOUNT", which adds to a key. The reply is the key's new value.
#pragma once

#include <map>
#include <string>
#include <tickloop/tickloop.hpp>

namespace kv {

namespace tl = tickloop;

class Server {
 public:
  /// A naive server applies a request again when it is retried.
  explicit Server(bool naive) : naive_(naive) {}

  /// Serves until the listener is closed.
  tl::Promise<void> serve(tl::Listener listener);

 private:
  tl::Promise<void> converse(tl::Stream stream);
  std::string answer(const std::string& request);

  bool naive_;
  std::map<std::string, long> values_;
  std::map<std::string, std::string> replies_;
};

class Client {
 public:
  Client(tl::Network& network, tl::Address server)
      : network_(network), server_(std::move(server)) {}

  /// Tries until it has an answer, each time on a new connection.
  tl::Promise<long> add(std::string key, long amount);

  [[nodiscard]] int retries() const { return retries_; }

 private:
  tl::Promise<long> attempt(std::string request);

  tl::Network& network_;
  tl::Address server_;
  int requests_ = 0;
  int retries_ = 0;
};

}  // namespace kv
