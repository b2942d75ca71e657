// `watch_path` on a simulated disk.
#include "files/path_watch_core.hpp"
#include "files/paths.hpp"
#include "simulated/network_model.hpp"

namespace tickloop::detail {
namespace {

class SimulatedWatch final : public PathWatchCore, public VolumeObserver {
 public:
  SimulatedWatch(const Volume& volume, const Volume::Path& path, Site site)
      : PathWatchCore(path, site), volume_(volume), target_(find_target()) {}
  ~SimulatedWatch() { stop_following(); }

 private:
  void on_name_changed(const Inode& directory, const std::string& name) override;
  void on_written(const Inode& file) override;
  void on_power_lost() noexcept override { on_last_handle_gone(); }
  void stop_following() noexcept override {
    LinkFor<Volume>::try_unlink();
    target_ = nullptr;
  }
  Volume::Node find_target() const;

  const Volume& volume_;
  Volume::Node target_;
};

Volume::Node SimulatedWatch::find_target() const try {
  return volume_.find(path_);
} catch (const VolumeError&) {
  return nullptr;
}

void SimulatedWatch::on_name_changed(const Inode& directory, const std::string& name) {
  const Volume::Node before = std::exchange(target_, find_target());
  if (target_ != before) {
    note(target_ ? Kind::changed : Kind::removed);
  } else if (&directory == target_.get()) {
    note(directory.entries.contains(name) ? Kind::changed : Kind::removed, name);
  }
}

void SimulatedWatch::on_written(const Inode& file) {
  if (&file == target_.get()) note(Kind::changed);
  if (!target_) return;
  const auto entry = target_->entries.find(file.name);
  if (entry != target_->entries.end() && entry->second.get() == &file)
    note(Kind::changed, file.name);
}

}  // namespace

PathWatch Disk::start_watch(Path path, Site site) {
  check_usable();
  host_.check_is_up(describe_file_operation("watch_path", path));
  const auto watch = std::make_shared<SimulatedWatch>(volume_, path, site);
  volume_.observers.push_back(*watch);
  return PathWatchCore::handle_of(watch);
}

}  // namespace tickloop::detail
