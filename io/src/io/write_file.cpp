// Replaces a file's content atomically: a reader, or a crash, finds the old content or the new and
// never a part. A file that cannot be replaced is written in place.
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <charconv>
#include <cstring>

#include "io/file_job.hpp"
#include "io/replaced_files.hpp"
#include "tickloop/detail/base/on_exit.hpp"

namespace tickloop {
namespace detail {
namespace {

namespace fs = std::filesystem;

fs::path directory_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

std::uint32_t file_system_of(const fs::path& path) noexcept {
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 ? static_cast<std::uint32_t>(system.f_type) : 0;
}

/// Whether the file system holds kernel settings, whose files can be neither created nor renamed.
bool holds_settings(std::uint32_t file_system) noexcept {
  constexpr std::uint32_t configfs_magic = 0x62656570;
  constexpr std::array<std::uint32_t, 13> kinds{
      PROC_SUPER_MAGIC, SYSFS_MAGIC,    CGROUP_SUPER_MAGIC,  CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC,
      TRACEFS_MAGIC,    SELINUX_MAGIC,  SECURITYFS_MAGIC,    SMACK_MAGIC,         EFIVARFS_MAGIC,
      BINFMTFS_MAGIC,   configfs_magic, RDTGROUP_SUPER_MAGIC};
  return std::ranges::find(kinds, file_system) != kinds.end();
}

/// Also false if the kernel cannot tell, as before Linux 5.8. `replace` then gets EBUSY.
bool is_mount_point(const fs::path& path) noexcept {
  struct statx status{};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/// If `link` is /proc/self/fd/NUMBER, however the directory is spelled, and that descriptor is open
/// for writing, returns NUMBER.
std::optional<int> own_descriptor(const fs::path& link) {
  const std::string name = link.filename();
  int number = -1;
  std::from_chars(name.data(), name.data() + name.size(), number);
  std::error_code missing;
  const bool is_ours = fs::equivalent(directory_of(link), "/proc/self/fd", missing) ||
                       fs::equivalent(directory_of(link), "/proc/thread-self/fd", missing);
  const int flags = is_ours ? fcntl(number, F_GETFL) : -1;
  return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY ? std::optional(number) : std::nullopt;
}

bool vouches_for_content(std::string_view attribute) noexcept {
  return attribute == "security.capability" || attribute == "security.ima" ||
         attribute == "security.evm";
}

/// Returns an error number, or 0.
int copy_attribute(const fs::path& from, int to, const char* name) {
  std::string wanted(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), name, wanted.data(), wanted.size());
  if (size < 0) return errno == ENODATA ? 0 : errno;
  wanted.resize(static_cast<std::size_t>(size));
  // Skip a value that is already right: we may not be allowed to set a security label.
  std::string present(wanted.size(), '\0');
  if (fgetxattr(to, name, present.data(), present.size()) == size && present == wanted) return 0;
  return fsetxattr(to, name, wanted.data(), wanted.size(), 0) == 0 ? 0 : errno;
}

class WriteFile final : public PathJob<void> {
 public:
  WriteFile(std::filesystem::path file, IoCore& io, std::string bytes, WriteOptions options,
            std::stop_token stop)
      : PathJob("write_file", std::move(file), Use::change),
        io_(io),
        bytes_(std::move(bytes)),
        options_(options),
        stop_(std::move(stop)) {}

 private:
  void release() noexcept override { std::string().swap(bytes_); }

  void work() override {
    file_ = reachable_path();
    struct stat old{};
    const bool exists = ::stat(file_.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) fail_with(errno);
    if (!exists) return replace(behind_links(), nullptr);

    const fs::path target = behind_links();
    std::error_code unknown;
    if (fs::is_symlink(target, unknown)) {
      const std::optional<int> number = own_descriptor(target);
      return number ? write_to_descriptor(*number, old) : write_to_stream();
    }
    if (!S_ISREG(old.st_mode)) return write_to_stream();
    if (holds_settings(file_system_of(target))) return write_all(open_for_writing(O_TRUNC).get());
    if (is_mount_point(target)) return overwrite();
    // Check explicitly, since a rename needs no permission on the file itself.
    if (!may_access(file_.c_str(), W_OK)) fail_with(errno);
    replace(target, &old);
  }

  /// Follows links, but not those of /proc, which stand for open files and not for names.
  fs::path behind_links() const {
    constexpr int most_links = 40;
    fs::path target = file_;
    for (int links = 0; links < most_links; ++links) {
      if (file_system_of(directory_of(target)) == PROC_SUPER_MAGIC) return target;
      std::error_code not_a_link;
      const fs::path next = fs::read_symlink(target, not_a_link);
      if (not_a_link) return target;
      target = target.parent_path() / next;
    }
    fail_with(ELOOP);
  }

  // A regular file must be written at the descriptor's own offset, or the program's next write
  // would overwrite ours, and a socket cannot be reopened. Anything else is reopened as
  // non-blocking.
  void write_to_descriptor(int number, const struct stat& status) {
    if (!S_ISREG(status.st_mode) && !S_ISSOCK(status.st_mode)) return write_to_stream();
    Descriptor copy(checked([&] { return fcntl(number, F_DUPFD_CLOEXEC, 0); }));
    if (S_ISREG(status.st_mode)) return write_all(copy.get());
    stream_ = {.descriptor = std::move(copy), .is_stream = true, .sharing = Sharing::socket};
  }

  void write_to_stream() {
    OpenFile target = open_file(file_.c_str(), O_WRONLY | O_APPEND);
    if (target.error != 0) fail_with(target.error);
    if (!target.is_stream) return write_all(target.descriptor.get());
    stream_ = std::move(target);
  }

  void settle(const std::exception_ptr& reason) override {
    if (reason && has_lost_its_handler(*promise(), reason)) Losses{text_of(reason), 1}.report();
    if (reason || !stream_.is_stream) return PathJob::settle(reason);
    place_.let_readers_pass();  // A waiting reader may be the pipe's other end.
    const auto write_rest = [this] {
      stream_.path = path;
      const Stream stream = stream_.to_stream(io_, site(), place_.hand_on());
      const bool is_empty = bytes_.empty();
      const Promise<void> written =
          is_empty ? stream.end(stop_, site()) : stream.write(std::move(bytes_), stop_, site());
      if (!is_empty) stream.end({}, site());
      return written.finally([stream] { stream.reset(); }, site());
    };
    const EnteredOwner unowned(loop_owner());
    hand_over_to(spawn(write_rest, site()));
  }

  // Writes in place, which cannot be atomic. Space is allocated first, and cancellation is ignored
  // after that, so that only a crash or a failing disk leaves a mixture of old and new.
  void overwrite() {
    const Descriptor file = open_for_writing(0);
    const auto size = static_cast<off_t>(bytes_.size());
    if (size != 0 &&
        uninterrupted([&] { return fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size); }) != 0 &&
        errno != EOPNOTSUPP && errno != ENOSYS && errno != EPERM)
      fail_with(errno);
    if (cancelled()) return;
    for (std::string_view rest = bytes_; !rest.empty();) {
      rest.remove_prefix(static_cast<std::size_t>(
          checked([&] { return write(file.get(), rest.data(), rest.size()); })));
    }
    checked([&] { return ftruncate(file.get(), size); });
    sync(file.get());
  }

  void replace(const fs::path& target, const struct stat* old) {
    const fs::path directory = directory_of(target);
    std::uint64_t tag = 0;
    require(uninterrupted([&] { return getrandom(&tag, sizeof tag, 0); }) >= 0,
            "cannot name a temporary file, since getrandom failed");
    const fs::path temporary = directory / (".tickloop-" + std::to_string(tag));
    Descriptor file(uninterrupted([&] {
      return open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  old != nullptr ? 0600 : 0666);
    }));
    require(file.valid(), "cannot make a file in its directory");
    bool renamed = false;
    const OnExit clean_up([&] {
      if (!renamed) ::unlink(temporary.c_str());
    });

    write_all(file.get());
    if (old != nullptr) copy_access(*old, file.get());
    sync(file.get());
    if (old != nullptr && (old->st_mode & 0111) != 0) make_startable(temporary, file);
    if (cancelled()) return;
    renamed = uninterrupted([&] { return rename(temporary.c_str(), target.c_str()); }) == 0;
    if (!renamed) return errno == EBUSY && old != nullptr ? overwrite() : fail_with(errno);
    if (old != nullptr) ReplacedFiles::note(*old, whole_path());
    if (options_.durable) sync_dir(directory, file.get());
  }

  // Waits until the file can be executed. A child that any thread is starting has a copy of our
  // descriptor, and `exec` fails while a file is open for writing. An `flock` lasts until the last
  // copy is closed.
  void make_startable(const fs::path& temporary, Descriptor& file) const {
    constexpr int most_milliseconds = 1000;
    Descriptor reader(open(temporary.c_str(), O_RDONLY | O_CLOEXEC));
    if (!reader.valid() || flock(file.get(), LOCK_EX | LOCK_NB) != 0) return;
    file = std::move(reader);
    for (int waited = 0; flock(file.get(), LOCK_SH | LOCK_NB) != 0 && waited < most_milliseconds;
         ++waited)
      usleep(1000);
    flock(file.get(), LOCK_UN);
  }

  void copy_access(const struct stat& old, int to) {
    struct stat made{};
    checked([&] { return fstat(to, &made); });
    // Only root may change a file's owner, and a hardened service is killed for trying needlessly.
    const bool same_owner = (made.st_uid == old.st_uid && made.st_gid == old.st_gid) ||
                            fchown(to, old.st_uid, old.st_gid) == 0;
    const bool same_group = same_owner || made.st_gid == old.st_gid ||
                            fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
    // Copy after changing the group, so that the ACL never applies to the wrong group.
    const bool has_access_list = copy_attributes(to);
    if (!same_group && has_access_list)
      throw os_error(EPERM, describe() + ": cannot keep the group that its access list is for");
    mode_t mode = old.st_mode & (same_owner ? 07777U : 0777U);
    if (!same_group) {
      // With a new group, users move between "group" and "others", and none may gain access.
      const mode_t common = mode >> 3 & mode & 07U;
      mode = (mode & 0700U) | common << 3 | common;
    }
    checked([&] { return fchmod(to, mode); });
  }

  /// Copies the extended attributes, except those that vouch for the old content, and removes an
  /// ACL that `to` only inherited from its directory. Returns whether the old file has an ACL.
  bool copy_attributes(int to) const {
    constexpr const char* access_list = "system.posix_acl_access";
    const auto check = [this](int error, const char* name) {
      if (error != 0) throw os_error(error, describe() + ": cannot keep the attribute " + name);
    };
    std::vector<char> names(XATTR_LIST_MAX);
    const ssize_t size = listxattr(file_.c_str(), names.data(), names.size());
    if (size < 0 && errno == ENOTSUP) return false;
    if (size < 0) check(errno, "list");

    bool has_list = false;
    for (const char* name = names.data(); name < names.data() + size;
         name += std::strlen(name) + 1) {
      if (std::string_view(name) == access_list) {
        has_list = true;
      } else if (!vouches_for_content(name)) {
        check(copy_attribute(file_, to, name), name);
      }
    }
    // Copy the ACL last, because it may remove our own right to set the other attributes.
    if (has_list) {
      check(copy_attribute(file_, to, access_list), access_list);
    } else if (fremovexattr(to, access_list) != 0 && errno != ENODATA && errno != ENOTSUP) {
      check(errno, access_list);
    }
    return has_list;
  }

  // A directory that cannot be opened is synced with its whole file system.
  void sync_dir(const fs::path& directory, int file) {
    const Descriptor opened(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    require(opened.valid() ? sync_open_directory(opened.get()) : syncfs(file) == 0,
            "it has the new content, but its directory cannot be synced");
  }

  Descriptor open_for_writing(int flags) const {
    return Descriptor(
        checked([&] { return open(file_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | flags); }));
  }

  void sync(int descriptor) const {
    if (options_.durable) checked([&] { return fsync(descriptor); });
  }

  void write_all(int descriptor) {
    for (std::string_view rest = bytes_; !rest.empty();) {
      const std::size_t count = transfer(
          [&] { return write(descriptor, rest.data(), std::min(rest.size(), largest_transfer)); });
      if (count == 0) fail_with(ENOSPC);
      rest.remove_prefix(count);
    }
  }

  /// Throws an error made from `errno` unless `succeeded`.
  void require(bool succeeded, const char* step) const {
    const int error = errno;
    if (!succeeded) throw os_error(error, describe() + ": " + step);
  }

  fs::path file_;
  IoCore& io_;
  std::string bytes_;
  WriteOptions options_;
  std::stop_token stop_;
  /// A pipe, a terminal or a socket, which `work` leaves to the loop.
  OpenFile stream_;
};

}  // namespace
}  // namespace detail

Promise<void> Io::start_write(Path path, std::string bytes, WriteOptions options,
                              const std::stop_token& stop, Site site) {
  return detail::start_on_path<detail::WriteFile>(*core_, stop, site, std::move(path), *core_,
                                                  std::move(bytes), options, stop);
}

}  // namespace tickloop
