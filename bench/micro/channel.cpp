// An item through a channel, from one coroutine to another.
#include <asio/experimental/channel.hpp>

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

const bool channels_added =
    add("channel/tickloop", channel_tickloop<64>) && add("channel/asio", channel_asio<64>) &&
    add("channel_0/tickloop", channel_tickloop<0>) && add("channel_0/asio", channel_asio<0>);

}  // namespace

}  // namespace bench
