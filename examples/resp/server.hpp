// One loop's part of the server: its clients, its subscribers and its share of the keys.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "log.hpp"
#include "store.hpp"

namespace resp {

class Server;

/// What the servers of all loops share. It does not change once they run.
struct Service {
  /// A server, and the way to its loop.
  struct Shard {
    Server* server = nullptr;
    tl::Sender sender;
  };

  std::vector<Shard> shards;
  /// It belongs to the first loop, and may be null.
  Log* log = nullptr;
  /// The time of day, since 1970, at which the loops' clock was zero.
  tl::Duration epoch{};
  /// Any thread.
  std::function<void(const std::string&)> warn = [](const std::string& /*message*/) {};
};

class Server {
 public:
  Server(tl::Loop& loop, tl::Network& network, const Service& service);

  /// For the first server: replays the log, and has every server listen and serve. It rejects if
  /// the log fails. When it is cancelled, it lets the clients go and syncs the log.
  tl::Promise<void> run_all(tl::Address address,
                            std::function<void(const tl::Address&)> on_listening);

 private:
  class Client;
  /// A command that owns its bytes.
  using Words = std::vector<std::string>;

  using Shard = Service::Shard;

  /// Calls `work` with the server of `shard`, on its loop.
  template <class F>
  auto on(const Shard& shard, F work) {
    auto call = [server = shard.server, work = std::move(work)] { return work(*server); };
    return shard.server == this ? tl::spawn(std::move(call)) : shard.sender.call(std::move(call));
  }

  void restore(std::string_view record);
  tl::Promise<void> serve();
  tl::Promise<void> accept_clients(tl::Scope& clients);
  tl::Promise<void> converse(tl::Stream stream);
  /// Empty for a command that needs the client or other loops. Puts the name in capitals.
  std::optional<std::string> answer_at_once(Command& command);
  tl::Promise<std::string> answer(Client& client, Words command);
  tl::Promise<std::string> execute(Words command);
  tl::Promise<std::int64_t> publish(std::string channel, tl::Bytes message);
  std::int64_t publish_here(const std::string& channel, const tl::Bytes& message);
  [[nodiscard]] const Shard& shard_of(std::string_view key) const;

  tl::Network& network_;
  const Service& service_;
  const std::vector<Shard>& shards_ = service_.shards;
  tl::Listener listener_;
  Store store_;
  /// By channel, and then in the order of the clients' arrival.
  std::map<std::string, std::map<std::uint64_t, tl::Stream>> subscribers_;
  std::uint64_t clients_seen_ = 0;
};

}  // namespace resp
