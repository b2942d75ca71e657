// Flags an open `File` when this process renames another file over it, so that its changes fail
// instead of being lost with the unlinked file. Any thread.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

namespace tickloop::detail {

class ReplacedFiles {
 public:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  /// Registers a file opened for writing. Drop the flag before closing the file's descriptor.
  static Flag watch(const struct stat& file, const std::filesystem::path& path) {
    ReplacedFiles& all = instance();
    const std::scoped_lock lock(all.mutex_);
    if (all.open_.size() > 2 * all.size_after_sweep_ + 64) {
      std::erase_if(all.open_, [](const auto& entry) { return entry.second.expired(); });
      all.size_after_sweep_ = all.open_.size();
    }
    Flag::weak_type& known = all.open_[{file.st_dev, file.st_ino, path.lexically_normal()}];
    Flag flag = known.lock();
    if (!flag) known = flag = std::make_shared<std::atomic<bool>>(false);
    return flag;
  }

  /// Call after another file was renamed over `path`; `old` is the status from before the rename. A
  /// `File` that was opened through another hard link still has a name, and is not flagged.
  static void note(const struct stat& old, const std::filesystem::path& path) {
    ReplacedFiles& all = instance();
    const std::scoped_lock lock(all.mutex_);
    for (auto each = all.open_.lower_bound({old.st_dev, old.st_ino, {}}); each != all.open_.end();
         ++each) {
      const auto& [device, inode, opened_as] = each->first;
      if (device != old.st_dev || inode != old.st_ino) break;
      const Flag flag = each->second.lock();
      if (flag && (old.st_nlink == 1 || opened_as == path.lexically_normal())) *flag = true;
    }
  }

 private:
  /// Never destroyed, since jobs may run during `exit`.
  static ReplacedFiles& instance() {
    static auto* const all = new ReplacedFiles;
    return *all;
  }

  std::mutex mutex_;
  std::map<std::tuple<dev_t, ino_t, std::filesystem::path>, Flag::weak_type> open_;
  std::size_t size_after_sweep_ = 0;
};

}  // namespace tickloop::detail
