// Reads a whole file.
#include <algorithm>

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
  std::string text(stated_size == 0 ? 0 : stated_size + 1, '\0');
  std::size_t size = 0;
  while (true) {
    if (size == text.size())
      text.resize(std::min(std::max(2 * size, std::size_t{65'536}) - 1, max_bytes_) + 1);
    const std::size_t room = std::min(text.size() - size, largest_transfer);
    const std::size_t count =
        transfer(descriptor, POLLIN, [&] { return read(descriptor, &text[size], room); });
    size += count;
    if (size > max_bytes_) refuse_size();
    // A short read that ends at the stated size has met the end, which saves the call that says so.
    if (count == 0 || (count < room && size == stated_size)) break;
  }
  text.resize(size);
  if (size != stated_size) text.shrink_to_fit();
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
