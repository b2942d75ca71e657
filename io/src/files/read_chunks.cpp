// Reads a file through one buffer, a chunk at a time.
#include "tickloop/io.hpp"

namespace tickloop::detail {

/// Awaits in the name of the caller's line, since a monitor must never show one of ours.
template <class T>
class AwaitAt {
 public:
  AwaitAt(Promise<T> promise, Site site)
      : awaiter_(std::move(promise).operator co_await()), site_(site) {}

  [[nodiscard]] bool await_ready() const noexcept { return awaiter_.await_ready(); }
  template <class P>
  void await_suspend(std::coroutine_handle<P> coroutine) {
    awaiter_.await_suspend(coroutine, site_);
  }
  T await_resume() { return awaiter_.await_resume(); }

 private:
  Awaiter<T> awaiter_;
  Site site_;
};

Promise<void> feed_chunks(Promise<File> opening,
                          std::function<Promise<void>(std::string_view)> on_chunk,
                          std::size_t chunk_bytes, std::stop_token stop, Site site) {
  AwaitAt opened(std::move(opening), site);
  const File file = co_await opened;
  for (std::string chunk;;) {
    AwaitAt read(file.read(chunk_bytes, std::move(chunk), stop, site), site);
    chunk = co_await read;
    if (chunk.empty()) co_return;
    AwaitAt handled(on_chunk(chunk), site);
    co_await handled;
  }
}

}  // namespace tickloop::detail
