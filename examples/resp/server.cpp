#include "server.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace resp {
namespace {

struct Syntax {
  std::string_view name;
  std::size_t least_words;
  std::size_t most_words;
  bool has_key;
};

constexpr std::array<Syntax, 9> syntaxes{{{"GET", 2, 2, true},
                                          {"SET", 3, 3, true},
                                          {"INCR", 2, 2, true},
                                          {"EXPIRE", 3, 3, true},
                                          {"DEL", 2, tl::unlimited, true},
                                          {"PING", 1, 2, false},
                                          {"ECHO", 2, 2, false},
                                          {"PUBLISH", 3, 3, false},
                                          {"SUBSCRIBE", 2, tl::unlimited, false}}};

const Syntax* syntax_of(std::string_view name) {
  const auto* found =
      std::ranges::find_if(syntaxes, [=](const Syntax& each) { return is_named(name, each.name); });
  return found != syntaxes.end() ? found : nullptr;
}

}  // namespace

/// A client's subscriptions, which end with it.
class Server::Client {
 public:
  Client(Server& server, tl::Stream stream) : server_(server), stream_(std::move(stream)) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() {
    for (const std::string& channel : channels_) {
      const auto listeners = server_.subscribers_.find(channel);
      listeners->second.erase(number_);
      if (listeners->second.empty()) server_.subscribers_.erase(listeners);
    }
  }

  /// Gives the reply.
  std::string subscribe(const std::string& channel) {
    // A publisher never waits, so a subscriber that falls this far behind is dropped.
    stream_.set_limits({.max_queued = std::size_t{8} << 20});
    server_.subscribers_[channel].emplace(number_, stream_);
    channels_.insert(channel);
    return "*3\r\n" + string_reply("subscribe") + string_reply(channel) +
           integer_reply(std::ssize(channels_));
  }

 private:
  Server& server_;
  tl::Stream stream_;
  std::uint64_t number_ = ++server_.clients_seen_;
  std::set<std::string> channels_;
};

tl::Promise<void> Server::serve(tl::Listener listener, std::stop_token stop) {
  tl::Scope clients(stop);
  while (!stop.stop_requested()) {
    try {
      const tl::Stream stream = co_await listener.accept(stop);
      clients.spawn([&](const std::stop_token& token) { return converse(stream, token); });
    } catch (const std::system_error& error) {
      if (!stop.stop_requested())
        static_cast<void>(std::fprintf(stderr, "example-resp: %s\n", error.what()));
    }
  }
  listener.close();
  co_await clients.close();
}

tl::Promise<void> Server::converse(tl::Stream stream, std::stop_token stop) {
  Client client(*this, stream);
  try {
    for (Command command; true;) {
      const std::size_t size = parse_command(stream.buffered(), command);
      if (size == 0) {
        if (const std::size_t count = co_await stream.read_more(stop); count == 0) break;
        continue;
      }
      std::optional<std::string> reply = answer_at_once(command);
      const Words words = reply ? Words() : Words(command.begin(), command.end());
      stream.skip(size);
      if (!reply) reply = co_await answer(client, words);
      // The replies to a pipeline leave together. A client that does not read them is not read
      // from.
      if (!stream.send(std::move(*reply))) co_await stream.drain(stop);
    }
  } catch (const ProtocolError& error) {
    stream.send(error_reply(std::string("Protocol error: ") + error.what()));
  } catch (const std::system_error&) {
    co_return;  // The client has gone, or the server is stopping.
  }
}

std::optional<std::string> Server::answer_at_once(Command& command) {
  if (command.empty()) return "";
  const Syntax* syntax = syntax_of(command[0]);
  if (syntax == nullptr)
    return error_reply("unknown command '" + std::string(command[0].substr(0, 100)) + "'");
  command[0] = syntax->name;
  if (command.size() < syntax->least_words || command.size() > syntax->most_words)
    return error_reply("wrong number of arguments for '" + std::string(command[0]) + "'");
  if (syntax->has_key && command.size() == syntax->least_words &&
      shard_of(command[1]).server == this)
    return store_.execute(command);
  if (command[0] != "PING" && command[0] != "ECHO") return std::nullopt;
  return command.size() == 1 ? "+PONG\r\n" : string_reply(command[1]);
}

tl::Promise<std::string> Server::answer(Client& client, Words command) {
  const std::string_view name = command[0];
  if (name == "PUBLISH") {
    const tl::Bytes message(array_of({"message", command[1], command[2]}));
    const std::int64_t reached = co_await publish(command[1], message);
    co_return integer_reply(reached);
  }
  if (name == "SUBSCRIBE") {
    std::string replies;
    for (std::size_t index = 1; index < command.size(); ++index)
      replies += client.subscribe(command[index]);
    co_return replies;
  }
  if (name != "DEL") co_return execute(std::move(command));
  std::int64_t erased = 0;
  for (std::size_t index = 1; index < command.size(); ++index) {
    const auto deletion = execute({"DEL", command[index]});
    const std::string reply = co_await deletion;
    erased += reply == integer_reply(1) ? 1 : 0;
  }
  co_return integer_reply(erased);
}

const Server::Shard& Server::shard_of(std::string_view key) const {
  return shards_[shards_.size() == 1 ? 0 : std::hash<std::string_view>()(key) % shards_.size()];
}

tl::Promise<std::string> Server::execute(Words command) {
  const Shard& shard = shard_of(command[1]);
  auto work = [server = shard.server, command = std::move(command)] {
    return server->store_.execute({command.begin(), command.end()});
  };
  if (shard.server == this) return tl::spawn(std::move(work));
  return shard.sender.call(std::move(work));
}

tl::Promise<std::int64_t> Server::publish(std::string channel, tl::Bytes message) {
  std::int64_t reached = publish_here(channel, message);
  for (const Shard& shard : shards_) {
    if (shard.server == this) continue;
    const auto there = shard.sender.call(
        [=, server = shard.server] { return server->publish_here(channel, message); });
    reached += co_await there;
  }
  co_return reached;
}

std::int64_t Server::publish_here(const std::string& channel, const tl::Bytes& message) {
  const auto listeners = subscribers_.find(channel);
  if (listeners == subscribers_.end()) return 0;
  for (const auto& [number, stream] : listeners->second) stream.send(message);
  return std::ssize(listeners->second);
}

}  // namespace resp
