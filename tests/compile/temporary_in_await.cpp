// Each call that can be given a temporary which GCC 12 would destroy twice. With UNNAMED they are
// awaited at once, and otherwise by name. Each has a type of its own, so that each is reported.
#include <array>
#include <string>
#include <tickloop/tickloop.hpp>

namespace tl = tickloop;
using namespace std::chrono_literals;

#ifdef UNNAMED
#define AWAIT(...) co_await __VA_ARGS__
#else
#define AWAIT(...)            \
  {                           \
    auto named = __VA_ARGS__; \
    co_await named;           \
  }
#endif

template <int N>
struct Tag {};

struct Request {
  std::string path;
};

tl::Promise<void> calls(tl::Io& io, std::string text, tl::Promise<void> done) {
  AWAIT(io.offload([text] { return Tag<1>(); }));
  AWAIT(io.offload([](const Request&) { return Tag<2>(); }, Request{text}));
  AWAIT(tl::spawn([text] { return Tag<3>(); }));
  AWAIT(done.then([text] { return Tag<4>(); }));
  AWAIT(done.then([text] {}).then([] { return Tag<5>(); }));
  AWAIT(tl::Promise<Tag<6>>::resolve({}).finally([text] {}));
  AWAIT(tl::with_timeout(io.offload([text] { return Tag<7>(); }), 1s));
  AWAIT(tl::all(done, io.offload([text] { return Tag<8>(); })));
  AWAIT(tl::race(io.offload([text] { return Tag<9>(); })));
  AWAIT(tl::Promise<Request>::resolve(Request{text}));
}

tl::Promise<void> constructor(std::string text) {
  AWAIT(tl::Promise<int>([text](const tl::Resolver<int>& resolver) { resolver.resolve(1); }));
}

tl::Promise<void> always_fine(tl::Io& io, std::string text) {
  co_await tl::sleep_for(5ms);
  co_await io.offload([&text] { return text.size(); });
  co_await io.read_file(text + ".txt", {.max_bytes = 10});
}
