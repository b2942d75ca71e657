// With FORGET, each of these 12 lines must bring a warning.
#include <tickloop/tickloop.hpp>

#ifdef FORGET
#define AWAIT
#else
#define AWAIT co_await
#endif

tickloop::Promise<void> use(tickloop::Io& io, const tickloop::Stream& stream,
                            const tickloop::File& file, const tickloop::Listener& listener,
                            tickloop::Promise<void> work) {
  const std::chrono::seconds limit(1);
  const auto start = [&] { return work; };
  AWAIT stream.read();
  AWAIT stream.read_exactly(1);
  AWAIT stream.read_until("\n");
  AWAIT stream.drain();
  AWAIT listener.accept();
  AWAIT file.read(1);
  AWAIT file.sync();
  AWAIT io.read_file("name");
  AWAIT io.sync_directory(".");
  AWAIT tickloop::with_timeout(work, limit);
  AWAIT tickloop::with_timeout(start, limit);
  AWAIT tickloop::all(work, work);
  // These are done whether or not anybody waits.
  stream.write("bytes");
  file.append("bytes");
  co_return;
}
