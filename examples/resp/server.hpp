// One loop's part of the server: its clients, its subscribers and its share of the keys.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "store.hpp"

namespace resp {

class Server {
 public:
  /// A server on some loop, and the way to that loop.
  struct Shard {
    Server* server;
    tl::Sender sender;
  };

  /// `shards` has every server, this one too, by the time that `serve` is called.
  Server(tl::Loop& loop, const std::vector<Shard>& shards) : shards_(shards), store_(loop) {}

  /// Serves until `stop`, and then lets its clients go.
  tl::Promise<void> serve(tl::Listener listener, std::stop_token stop);

 private:
  class Client;
  /// A command that owns its bytes.
  using Words = std::vector<std::string>;

  tl::Promise<void> converse(tl::Stream stream, std::stop_token stop);
  /// Empty for a command that needs the client or other loops. Puts the name in capitals.
  std::optional<std::string> answer_at_once(Command& command);
  tl::Promise<std::string> answer(Client& client, Words command);
  tl::Promise<std::string> execute(Words command);
  tl::Promise<std::int64_t> publish(std::string channel, tl::Bytes message);
  std::int64_t publish_here(const std::string& channel, const tl::Bytes& message);
  [[nodiscard]] const Shard& shard_of(std::string_view key) const;

  const std::vector<Shard>& shards_;
  Store store_;
  /// By channel, and then in the order of the clients' arrival.
  std::map<std::string, std::map<std::uint64_t, tl::Stream>> subscribers_;
  std::uint64_t clients_seen_ = 0;
};

}  // namespace resp
