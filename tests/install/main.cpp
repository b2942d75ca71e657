#ifdef RUNTIME_ONLY
#include <tickloop/runtime.hpp>
#else
#include <tickloop/tickloop.hpp>
#endif

int main() {
  tickloop::Loop loop;
#ifdef RUNTIME_ONLY
  const auto answer = tickloop::yield().then([] { return 42; });
#else
  tickloop::Io io(loop);
  const auto answer = io.offload([] { return 42; });
#endif
  return loop.run_until(answer) == 42 ? 0 : 1;
}
