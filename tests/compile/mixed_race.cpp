// With MIXED defined, this must give one short error.
#include <tickloop/tickloop.hpp>

tickloop::Promise<std::string> read_or_give_up(const tickloop::Stream& stream) {
  using namespace std::chrono_literals;
#ifdef MIXED
  return tickloop::race(stream.read(), tickloop::sleep_for(1s));
#else
  return tickloop::with_timeout(stream.read(), 1s);
#endif
}
