#include "server.hpp"

#include <algorithm>
#include <array>

namespace resp {
namespace {

struct Syntax {
  std::string_view name;
  std::size_t least_words;
  std::size_t most_words;
  bool has_key;
  bool writes = false;
};

constexpr std::array<Syntax, 9> syntaxes{{{"GET", 2, 2, true},
                                          {"SET", 3, 3, true, true},
                                          {"INCR", 2, 2, true, true},
                                          {"EXPIRE", 3, 3, true, true},
                                          {"DEL", 2, tl::unlimited, true, true},
                                          {"PING", 1, 2, false},
                                          {"ECHO", 2, 2, false},
                                          {"PUBLISH", 3, 3, false},
                                          {"SUBSCRIBE", 2, tl::unlimited, false}}};

const Syntax* syntax_of(std::string_view name) {
  const auto* found =
      std::ranges::find_if(syntaxes, [=](const Syntax& each) { return is_named(name, each.name); });
  return found != syntaxes.end() ? found : nullptr;
}

bool writes(const Command& command) {
  const Syntax* syntax = command.empty() ? nullptr : syntax_of(command[0]);
  return syntax != nullptr && syntax->writes;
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

Server::Server(tl::Loop& loop, tl::Network& network, const Service& service)
    : network_(network),
      service_(service),
      store_(loop, service.epoch,
             service.log == nullptr ? nullptr : std::function([this](std::string record) {
               on(shards_[0], [record = std::move(record)](Server& first) {
                 first.service_.log->append(record);
               });
             })) {}

tl::Promise<void> Server::run_all(tl::Address address,
                                  std::function<void(const tl::Address&)> on_listening) {
  Log* log = service_.log;
  if (log != nullptr) {
    const std::uint64_t dropped =
        co_await log->open([this](std::string_view record) { restore(record); });
    if (dropped != 0)
      service_.warn("the log ended in " + std::to_string(dropped) +
                    " bytes that were not whole records; they are now in its .cut file");
  }
  for (const Shard& shard : shards_) {
    const auto listening = on(shard, [address, shared = shards_.size() > 1](Server& server) {
      server.listener_ = server.network_.listen(address.host, address.port, {.reuse_port = shared});
      return server.listener_.address();
    });
    address = co_await listening;
  }
  on_listening(address);

  const auto start_serving = [&](tl::Scope& serving) {
    for (const Shard& shard : shards_)
      serving.spawn(
          [this, &shard] { return on(shard, [](Server& server) { return server.serve(); }); });
    if (log != nullptr) serving.spawn([log] { return log->watch(); });
  };
  const tl::Settled<void> served = co_await tl::settled(tl::with_scope(start_serving));
  if (served.reason && served.error() != std::errc::operation_canceled)
    std::rethrow_exception(served.reason);
  const auto sync = [log] { return log->sync(); };
  if (log != nullptr) co_await tl::shield(sync, std::chrono::minutes(1));
}

void Server::restore(std::string_view record) {
  constexpr std::size_t room_for_a_time = 32;
  Command fields;
  parse_command(record, fields, room_for_a_time);
  on(shard_of(fields.at(0)), [words = Words(fields.begin(), fields.end())](Server& server) {
    server.store_.restore({words.begin(), words.end()});
  });
}

tl::Promise<void> Server::serve() {
  return tl::with_scope([this](tl::Scope& clients) { return accept_clients(clients); })
      .finally([this] { listener_.close(); });
}

tl::Promise<void> Server::accept_clients(tl::Scope& clients) {
  while (true) {
    const tl::Stream stream = co_await listener_.accept();
    clients.spawn([this, stream] { return converse(stream); });
  }
}

tl::Promise<void> Server::converse(tl::Stream stream) {
  Client client(*this, stream);
  // The replies from the first write on, which wait until the log has it.
  std::string held;
  std::size_t unsynced_bytes = 0;
  try {
    for (Command command; true;) {
      const std::size_t size = parse_command(stream.buffered(), command);
      if (!held.empty() && (size == 0 || held.size() > 65'536 || unsynced_bytes > (1 << 20))) {
        unsynced_bytes = 0;
        co_await on(shards_[0], [](Server& first) { return first.service_.log->sync(); });
        if (!stream.send(std::exchange(held, {}))) co_await stream.drain();
        continue;
      }
      if (size == 0) {
        if (const std::size_t count = co_await stream.read_more(); count == 0) break;
        continue;
      }
      const bool is_held = service_.log != nullptr && (!held.empty() || writes(command));
      std::optional<std::string> reply = answer_at_once(command);
      const Words words = reply ? Words() : Words(command.begin(), command.end());
      stream.skip(size);
      if (!reply) reply = co_await answer(client, words);
      // The replies to a pipeline leave together. A client that does not read them is not read
      // from.
      if (is_held) {
        held += *reply;
        unsynced_bytes += size;
      } else if (!stream.send(std::move(*reply))) {
        co_await stream.drain();
      }
    }
  } catch (const ProtocolError& error) {
    if (held.empty()) stream.send(error_reply(std::string("Protocol error: ") + error.what()));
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
  return on(shard, [command = std::move(command)](Server& server) {
    return server.store_.execute({command.begin(), command.end()});
  });
}

tl::Promise<std::int64_t> Server::publish(std::string channel, tl::Bytes message) {
  std::int64_t reached = 0;
  for (const Shard& shard : shards_) {
    const auto there =
        on(shard, [=](Server& server) { return server.publish_here(channel, message); });
    reached += co_await there;
  }
  co_return reached;
}

std::int64_t Server::publish_here(const std::string& channel, const tl::Bytes& message) {
  const auto listeners = subscribers_.find(channel);
  if (listeners == subscribers_.end()) return 0;
  for (const auto& [number, stream] : listeners->second) {
    // A publisher never waits, so a subscriber that falls this far behind is dropped.
    constexpr std::size_t most_behind = std::size_t{8} << 20;
    if (stream.queued_bytes() > most_behind) stream.reset();
    stream.send(message);
  }
  return std::ssize(listeners->second);
}

}  // namespace resp
