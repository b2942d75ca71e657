#include "tickloop/standard_streams.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "network/stream_core.hpp"
#include "pipes/pipe.hpp"

namespace tickloop {
namespace {

using detail::Descriptor;
using detail::PipeKind;

/// To open it again gives flags of our own. A pseudo-terminal's master would give another terminal.
Descriptor open_again(int number, const struct stat& status) noexcept {
  int terminal = 0;
  if (!S_ISFIFO(status.st_mode) && (isatty(number) == 0 || ioctl(number, TIOCGPTN, &terminal) == 0))
    return {};
  const std::string path = "/proc/self/fd/" + std::to_string(number);
  return Descriptor(
      open(path.c_str(), (fcntl(number, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

Stream borrow(int number, std::string name, Site site) {
  struct stat status{};
  if (fstat(number, &status) != 0) throw detail::os_error(errno, name);
  Descriptor own = open_again(number, status);
  PipeKind kind = PipeKind::opened;
  if (!own.valid()) {
    own = Descriptor(fcntl(number, F_DUPFD_CLOEXEC, 3));
    if (!own.valid()) throw detail::os_error(errno, name);
    if (!S_ISREG(status.st_mode))
      kind = S_ISSOCK(status.st_mode) ? PipeKind::socket : PipeKind::shared;
  }
  return detail::pipe_stream(std::move(own), kind, std::move(name), nullptr, site);
}

Stream standard_stream(Io& io, int number, const char* name, Site site) {
  detail::IoCore& core = *detail::core_of(io);
  core.check_usable();
  std::shared_ptr<void>& known = core.standard_streams.at(static_cast<std::size_t>(number));
  if (known && !detail::core_of(*static_cast<Stream*>(known.get())).closing())
    return *static_cast<Stream*>(known.get());
  // If it was closed, one of the process's own descriptors may have its number by now.
  const bool is_closed = fcntl(number, F_GETFD) != 0;
  const Descriptor nothing(is_closed ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1);
  if (is_closed && !nothing.valid()) throw detail::os_error(errno, name);
  const Stream stream = borrow(is_closed ? nothing.get() : number, name, site);
  known = std::make_shared<Stream>(stream);
  return stream;
}

}  // namespace

Stream standard_input(Io& io, Site site) {
  return standard_stream(io, STDIN_FILENO, "standard input", site);
}

Stream standard_output(Io& io, Site site) {
  return standard_stream(io, STDOUT_FILENO, "standard output", site);
}

Stream standard_error(Io& io, Site site) {
  return standard_stream(io, STDERR_FILENO, "standard error", site);
}

Stream descriptor_stream(Io& io, int descriptor, Site site) {
  detail::core_of(io)->check_usable();
  return borrow(descriptor, "descriptor " + std::to_string(descriptor), site);
}

}  // namespace tickloop
