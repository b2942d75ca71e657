// Uses the optional libraries.
#include <tickloop/tickloop.hpp>

int main() {
  tickloop::Loop loop;
  tickloop::Io io(loop);
  const tickloop::Monitor monitor(loop, {.stacks = tickloop::stack_sampler()});
  const tickloop::TlsContext context;
  return loop.run_until(tickloop::settled(tickloop::HttpClient(io).fetch("no URL"))).fulfilled()
             ? 1
             : 0;
}
