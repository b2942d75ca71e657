// The smallest programs. tests/size/check looks at what they link.
#include <cstdio>
#include <tickloop/tickloop.hpp>

int main() {
  tickloop::Loop loop;
  loop.post([] { std::puts("posted"); });
#ifdef WITH_IO
  tickloop::Io io(loop);
  io.read_file("/dev/null").then([] { std::puts("read"); });
#endif
  loop.run();
}
