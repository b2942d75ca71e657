// Tests a handler of your own in the lab: here, an order book's. Try:
//   example-lab-handler stress --sweep --limit 200us
//   example-lab-handler stress --rate 200k --repeat 5 --json new.json
#include <cstdint>
#include <map>
#include <tickloop/lab.hpp>
#include <tickloop/random.hpp>

namespace tl = tickloop;

struct Order {
  std::uint64_t price;
  std::int64_t quantity;
};

int main(int argc, char** argv) {
  // On the producers' threads.
  const auto make = [](std::uint64_t number) {
    tl::Random random(number);
    return Order{random.next() % 100'000, random.next() % 2 == 0 ? 10 : -10};
  };

  // On the consumer's thread.
  std::map<std::uint64_t, std::int64_t> book;
  const auto handle = [&book](const Order& order) {
    book[order.price] += order.quantity;
    if (book[order.price] == 0) book.erase(order.price);
  };

  return tl::lab::main(argc, argv, {.workloads = {tl::lab::workload("orders", make, handle)}});
}
