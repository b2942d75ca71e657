#include "files/read_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

namespace tickloop::detail {

void ReadFile::work() {
  // Without O_NONBLOCK, opening a pipe would wait for a writer, beyond the reach of `cancel`.
  const Descriptor file(
      checked([&] { return open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY); }));
  struct stat status{};
  checked([&] { return fstat(file.get(), &status); });
  const std::size_t stated_size =
      S_ISREG(status.st_mode) ? static_cast<std::size_t>(status.st_size) : 0;
  if (stated_size > max_bytes_) refuse_size();
  // A pipe that has had no writer yet reads as ended, but does not poll as ready.
  if (S_ISFIFO(status.st_mode)) wait_for(file.get(), POLLIN);

  // The stated size is only a hint: files grow, and those under /proc state 0.
  constexpr std::size_t largest_read = std::size_t{8} << 20;
  std::string text(stated_size, '\0');
  std::array<char, 65536> overflow;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::size_t size = 0;
  while (!cancelled()) {
    const bool fits = size < stated_size;
    const std::span room = fits ? std::span(text).subspan(size) : std::span<char>(overflow);
    const ssize_t count = uninterrupted(
        [&] { return read(file.get(), room.data(), std::min(room.size(), largest_read)); });
    if (count == 0) break;
    if (count < 0) {
      if (errno != EAGAIN) fail_with(errno);
      wait_for(file.get(), POLLIN);
      continue;
    }
    size += static_cast<std::size_t>(count);
    if (size > max_bytes_) refuse_size();
    if (!fits) text.append(overflow.data(), static_cast<std::size_t>(count));
  }
  text.resize(size);
  result_ = std::move(text);
}

void ReadFile::refuse_size() const {
  throw os_error(EFBIG, describe() + " exceeds the limit of " + std::to_string(max_bytes_) +
                            " bytes (ReadOptions::max_bytes)");
}

void ReadFileThen::settle(const std::exception_ptr& reason) {
  const Callback callback = std::exchange(callback_, nullptr);
  if (!cancelled()) {
    callback({std::move(result_), reason});
    return;
  }
  // A cancellation comes from inside another call, which must not run the user's code.
  auto report = [callback, reason] { callback({std::nullopt, reason}); };
  this_loop().ticks.push_back(*new CallableJob<decltype(report)>(site(), std::move(report)));
}

}  // namespace tickloop::detail
