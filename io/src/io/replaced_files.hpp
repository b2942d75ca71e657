// Tells a `File` that this process has put another file in its place, so that its changes fail and
// are not lost with the nameless one. Any thread.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

namespace tickloop::detail {

class ReplacedFiles {
 public:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  /// For a file that has been opened for writing. The flag must go before its descriptor does.
  static Flag watch(const struct stat& file) {
    ReplacedFiles& all = instance();
    const std::scoped_lock lock(all.mutex_);
    if (all.open_.size() > 2 * all.size_after_sweep_ + 64) {
      std::erase_if(all.open_, [](const auto& entry) { return entry.second.expired(); });
      all.size_after_sweep_ = all.open_.size();
    }
    Flag::weak_type& known = all.open_[{file.st_dev, file.st_ino}];
    Flag flag = known.lock();
    if (!flag) known = flag = std::make_shared<std::atomic<bool>>(false);
    return flag;
  }

  /// `old` is from before another file was renamed over it.
  static void note(const struct stat& old) {
    ReplacedFiles& all = instance();
    const std::scoped_lock lock(all.mutex_);
    const auto found = all.open_.find({old.st_dev, old.st_ino});
    if (const Flag flag =
            found != all.open_.end() && old.st_nlink == 1 ? found->second.lock() : nullptr)
      *flag = true;
  }

 private:
  /// It is never destroyed, since jobs may run during `exit`.
  static ReplacedFiles& instance() {
    static auto* const all = new ReplacedFiles;
    return *all;
  }

  std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, Flag::weak_type> open_;
  std::size_t size_after_sweep_ = 0;
};

}  // namespace tickloop::detail
