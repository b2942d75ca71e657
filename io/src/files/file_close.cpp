// Starts a `File::close`. It is apart so that only programs which call it link `with_timeout`.
#include "files/file_core.hpp"
#include "files/paths.hpp"
#include "tickloop/timeout.hpp"

namespace tickloop {
namespace detail {

Promise<void> FileCore::close(const std::stop_token& stop, Site site) {
  if (stop.stop_requested())
    return cancelled_wait<void>([this] { return describe_file_operation("close", path); });
  is_closed_ = true;
  if (stream) return stream->close(stop, site);
  reads_.cancel_all();
  if (self_while_reading_) on_wait_withdrawn();
  // The request has no token, so that a stop cannot withdraw it.
  const Promise<void> closed = add(FileStep::close, {}, {}, site);
  return stop.stop_possible() ? with_timeout(closed, Duration::max(), stop, site) : closed;
}

}  // namespace detail

Promise<void> File::close(const std::stop_token& stop, Site site) const {
  return core().close(stop, site);
}

}  // namespace tickloop
