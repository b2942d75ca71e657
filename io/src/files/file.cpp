#include "tickloop/file.hpp"

#include "files/file_core.hpp"
#include "network/user_handle.hpp"

namespace tickloop {

detail::FileCore& File::core() const {
  return detail::checked_core(core_, "this File is empty or moved from");
}

const FileInfo& File::info() const { return core().info; }

Stream File::stream() const {
  if (!core().stream) detail::misuse("this File is not a pipe or a terminal, and has no Stream");
  return *core_->stream;
}

Promise<std::string> File::read_at(std::uint64_t offset, std::size_t length, std::string buffer,
                                   const std::stop_token& stop, Site site) const {
  return core().read(offset, length, std::move(buffer), stop, site);
}

Promise<std::string> File::read(std::size_t length, std::string buffer, const std::stop_token& stop,
                                Site site) const {
  return core().read(std::nullopt, length, std::move(buffer), stop, site);
}

Promise<void> File::write_at(std::uint64_t offset, std::string bytes, const std::stop_token& stop,
                             Site site) const {
  return core().change({detail::FileChange::Kind::write_at, offset, std::move(bytes)}, stop, site);
}

Promise<void> File::append(std::string bytes, const std::stop_token& stop, Site site) const {
  return core().change({detail::FileChange::Kind::append, 0, std::move(bytes)}, stop, site);
}

Promise<void> File::truncate(std::uint64_t size, const std::stop_token& stop, Site site) const {
  return core().change({detail::FileChange::Kind::truncate, size}, stop, site);
}

Promise<void> File::sync(const std::stop_token& stop, Site site) const {
  return core().sync(stop, site);
}

}  // namespace tickloop
