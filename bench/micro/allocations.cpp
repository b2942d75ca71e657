// How often the server's side of a 64-byte echo allocates, in steady state.
#include "micro/allocations.hpp"

#include <cstdlib>

#include "micro/harness.hpp"

// These cost what the standard library's own do, and an increment.
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++bench::allocations;
  void* memory = std::malloc(std::max<std::size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace bench {
namespace {

enum class Limits : std::uint8_t { none, tokens, timeout };

tl::Promise<void> echo_within(Limits limits, tl::Stream stream, std::stop_token stop) {
  const auto read = [&](const std::stop_token& token) { return stream.read(65'536, token); };
  if (limits == Limits::none) stop = {};
  while (true) {
    auto reading = limits == Limits::timeout ? tl::with_timeout(read, 30s, stop) : read(stop);
    std::string bytes = co_await std::move(reading);
    co_await stream.write(std::move(bytes), stop);
  }
}

template <Limits Kind>
void echo_allocations(State& state) {
  constexpr std::int64_t batch = 1000;
  Tickloop subject;
  const tl::Listener listener = tl::TcpNetwork(subject.io).listen("127.0.0.1", 0);
  asio::io_context context;
  asio::ip::tcp::socket client(context);
  client.connect({asio::ip::address_v4::loopback(), listener.address().port});
  const std::stop_source stop;
  echo_within(Kind, subject.loop.run_until(listener.accept()), stop.get_token());

  std::array<char, 64> message{};
  std::int64_t in_last_batch = 0;
  measure(state, batch, [&] {
    const std::int64_t before = allocations;
    std::int64_t whole = 0;
    for (std::int64_t count = 0; count < batch; ++count) {
      client.send(asio::buffer(message));
      while (client.available() == 0) subject.loop.run_for(1s, tl::WhenIdle::leave);
      whole += client.receive(asio::buffer(message)) == message.size() ? 1 : 0;
    }
    in_last_batch = allocations - before;
    return whole;
  });
  state.counters["allocations"] = static_cast<double>(in_last_batch) / batch;
}

const bool allocations_added = add("echo_allocations/plain", echo_allocations<Limits::none>) &&
                               add("echo_allocations/tokens", echo_allocations<Limits::tokens>) &&
                               add("echo_allocations/timeout", echo_allocations<Limits::timeout>);

}  // namespace
}  // namespace bench
