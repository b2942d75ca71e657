// An item through a channel, from one coroutine to another, or from another thread.
#include <asio/experimental/channel.hpp>
#include <thread>

#include "micro/allocations.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t items = 10'000;

tl::Promise<void> send_items(tl::Channel<std::int64_t> channel) {
  for (std::int64_t item = 0; item < items; ++item) co_await channel.send(item);
}

tl::Promise<void> receive_items(tl::Channel<std::int64_t> channel, std::int64_t& in_order) {
  for (std::int64_t item = 0; item < items; ++item) {
    const std::optional<std::int64_t> received = co_await channel.receive();
    in_order += received == item ? 1 : 0;
  }
}

template <std::size_t Capacity>
void channel_tickloop(State& state) {
  Tickloop subject;
  const tl::Channel<std::int64_t> channel(Capacity);
  std::int64_t in_last_batch = 0;
  measure(state, items, [&] {
    const std::int64_t before = allocations;
    std::int64_t in_order = 0;
    receive_items(channel, in_order);
    send_items(channel);
    subject.run();
    in_last_batch = allocations - before;
    return in_order;
  });
  state.counters["allocations"] = static_cast<double>(in_last_batch) / items;
}

using ChannelExecutor = asio::io_context::executor_type;
using AsioChannel =
    asio::experimental::basic_channel<ChannelExecutor, asio::experimental::channel_traits<>,
                                      void(asio::error_code, std::int64_t)>;

asio::awaitable<void, ChannelExecutor> send_with_asio(AsioChannel& channel) {
  for (std::int64_t item = 0; item < items; ++item)
    co_await channel.async_send(asio::error_code(), item, asio::use_awaitable_t<ChannelExecutor>());
}

asio::awaitable<void, ChannelExecutor> receive_with_asio(AsioChannel& channel,
                                                         std::int64_t& in_order) {
  for (std::int64_t item = 0; item < items; ++item) {
    const std::int64_t received =
        co_await channel.async_receive(asio::use_awaitable_t<ChannelExecutor>());
    in_order += received == item ? 1 : 0;
  }
}

template <std::size_t Capacity>
void channel_asio(State& state) {
  Asio subject;
  const ChannelExecutor executor = subject.context.get_executor();
  AsioChannel channel(executor, Capacity);
  measure(state, items, [&] {
    std::int64_t in_order = 0;
    asio::co_spawn(executor, receive_with_asio(channel, in_order), asio::detached);
    asio::co_spawn(executor, send_with_asio(channel), asio::detached);
    subject.run();
    return in_order;
  });
}

constexpr std::int64_t messages = 200'000;

struct Message {
  void handle() const { *count += name.size() == 4 ? 1 : 0; }

  std::shared_ptr<std::int64_t> count;
  std::string name = "AAPL";
};

tl::Promise<void> receive_each(tl::Channel<Message> channel) {
  while (const std::optional<Message> message = co_await channel.receive()) message->handle();
}

tl::Promise<void> receive_batches(tl::Channel<Message> channel) {
  while (true) {
    const std::vector<Message> batch = co_await channel.receive_batch();
    if (batch.empty()) co_return;
    for (const Message& message : batch) message.handle();
  }
}

template <auto Receive>
void remote_channel(State& state) {
  Tickloop subject;
  measure_cpu(state, messages, [&] {
    const auto count = std::make_shared<std::int64_t>();
    const tl::Channel<Message> channel(65'536);
    const std::jthread producer([remote = channel.remote(), count] {
      for (std::int64_t sent = 0; sent < messages && remote.blocking_send(Message{count});) ++sent;
      remote.close();
    });
    subject.loop.run_until(Receive(channel));
    return *count;
  });
}

void messages_by_post(State& state) {
  Tickloop subject;
  measure_cpu(state, messages, [&] {
    const auto count = std::make_shared<std::int64_t>();
    const std::jthread producer([sender = subject.loop.sender(), count] {
      for (std::int64_t sent = 0; sent < messages; ++sent)
        sender.post([message = Message{count}] { message.handle(); });
    });
    subject.run();
    return *count;
  });
}

const bool channels_added =
    add("remote_channel/tickloop", remote_channel<receive_each>) &&
    add("remote_channel/tickloop_batch", remote_channel<receive_batches>) &&
    add("remote_channel/post", messages_by_post) && add("channel/tickloop", channel_tickloop<64>) &&
    add("channel/asio", channel_asio<64>) && add("channel_0/tickloop", channel_tickloop<0>) &&
    add("channel_0/asio", channel_asio<0>);

}  // namespace

}  // namespace bench
