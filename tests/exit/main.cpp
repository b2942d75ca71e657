// Calls std::exit from a callback of a static loop, in a program that is linked without position
// independence. Some output is queued before the call, and some by a static object that is older
// than the loop.
#include <cstdlib>
#include <memory>
#include <tickloop/tickloop.hpp>

namespace {

struct Program {
  ~Program() { output.send("bye\n"); }

  tickloop::Loop loop;
  tickloop::Io io{loop};
  tickloop::Stream output = tickloop::standard_output(io);
};

std::unique_ptr<Program> program;

}  // namespace

int main() {
  program = std::make_unique<Program>();
  program->loop.post([] {
    program->output.send("hello, ");
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  });
  program->loop.run();
  return 1;
}
