// Reads a whole file.
#include <algorithm>
#include <array>
#include <span>

#include "files/path_jobs.hpp"

namespace tickloop::detail {

void ReadFile::work() {
  const OpenFile file = open_for_reading(reachable_path());
  const int descriptor = file.descriptor.get();
  const std::size_t stated_size =
      file.info.type == std::filesystem::file_type::regular ? file.info.size : 0;
  if (stated_size > max_bytes_) refuse_size();
  if (file.info.type != std::filesystem::file_type::regular) stand_aside();
  wait_for_writer(file);

  // The stated size is only a hint: files grow, and those under /proc state 0.
  std::string text(stated_size, '\0');
  std::array<char, 65536> overflow;
  std::size_t size = 0;
  while (true) {
    const bool fits = size < stated_size;
    const std::span room = fits ? std::span(text).subspan(size) : std::span<char>(overflow);
    const std::size_t count = transfer(descriptor, POLLIN, [&] {
      return read(descriptor, room.data(), std::min(room.size(), largest_transfer));
    });
    if (count == 0) break;
    size += count;
    if (size > max_bytes_) refuse_size();
    if (!fits) text.append(overflow.data(), count);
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
  this_context().add_tick(*new CallableMicrotask<decltype(report)>(site(), std::move(report)));
}

}  // namespace tickloop::detail
