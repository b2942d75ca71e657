// Replaces a file's content so that a reader, or a crash, finds the old or the new and never a
// part.
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/vfs.h>

#include <algorithm>

#include "files/path_jobs.hpp"
#include "tickloop/detail/on_exit.hpp"

namespace tickloop::detail {

void WriteFile::work() {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) fail_with(errno);
  const std::optional<std::filesystem::path> name = behind_links();
  if (!name || (exists && !S_ISREG(old.st_mode))) {
    // A device, a pipe or a redirected /dev/stdout is written to, not replaced.
    const Descriptor target(checked([&] {
      return open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    }));
    write_all(target.get());
    return;
  }
  // A rename needs no right to the file itself.
  if (exists) checked([&] { return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS); });
  replace(*name, exists ? &old : nullptr);
}

std::optional<std::filesystem::path> WriteFile::behind_links() const {
  constexpr int most_links = 40;
  std::filesystem::path target = path;
  for (int links = 0; links < most_links; ++links) {
    struct statfs system{};
    if (statfs(target.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
      return std::nullopt;
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(target, not_a_link);
    if (not_a_link) return target;
    target = target.parent_path() / next;
  }
  fail_with(ELOOP);
}

void WriteFile::replace(const std::filesystem::path& target, const struct stat* old) {
  const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
  std::uint64_t tag = 0;
  checked([&] { return getrandom(&tag, sizeof tag, 0); });
  const std::filesystem::path temporary = folder / (".tickloop-" + std::to_string(tag));
  const Descriptor file(checked([&] {
    return open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                old != nullptr ? 0600 : 0666);
  }));
  bool renamed = false;
  const OnExit clean_up([&] {
    if (!renamed) ::unlink(temporary.c_str());
  });

  write_all(file.get());
  if (old != nullptr) {
    // Only root may give a file away. Without the old group, its rights must not go to another.
    const bool same_owner = fchown(file.get(), old->st_uid, old->st_gid) == 0;
    const bool same_group =
        same_owner || fchown(file.get(), static_cast<uid_t>(-1), old->st_gid) == 0;
    checked([&] {
      return fchmod(file.get(), old->st_mode & (same_owner ? 07777U : same_group ? 0777U : 0707U));
    });
  }
  checked([&] { return fsync(file.get()); });
  if (cancelled()) return;
  checked([&] { return rename(temporary.c_str(), target.c_str()); });
  renamed = true;

  // The new content is in place, so a folder that cannot be synced is not a failure.
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.valid()) fsync(directory.get());
}

void WriteFile::write_all(int descriptor) {
  for (std::string_view rest = bytes_; !rest.empty();) {
    const std::size_t count = transfer(descriptor, POLLOUT, [&] {
      return write(descriptor, rest.data(), std::min(rest.size(), largest_transfer));
    });
    if (count == 0) fail_with(ENOSPC);
    rest.remove_prefix(count);
  }
}

}  // namespace tickloop::detail
