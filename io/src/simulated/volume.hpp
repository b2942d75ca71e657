// The contents of a simulated disk: files and directories as a program sees them, and as a power
// failure would leave them. Has no delays. A call that fails throws its error number as a
// `VolumeError`.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tickloop/file_system.hpp"
#include "tickloop/random.hpp"

namespace tickloop::detail {

struct VolumeError {
  int number;
};

struct Inode {
  using Entries = std::map<std::string, std::shared_ptr<Inode>>;

  /// A write, or, if `bytes` is empty, a resize to `offset`.
  struct Change {
    std::uint64_t offset;
    std::string bytes;
  };

  Inode(bool directory, std::shared_ptr<std::uint64_t> disks_use)
      : is_directory(directory), use(std::move(disks_use)) {}
  Inode(const Inode&) = delete;
  Inode& operator=(const Inode&) = delete;
  ~Inode() { *use -= content.size(); }

  const bool is_directory;
  const std::shared_ptr<std::uint64_t> use;
  Duration modified{};
  /// The inode's most recent name.
  std::string name;
  std::string content;
  std::string synced_content;
  std::vector<Change> unsynced;
  Entries entries;
  Entries synced_entries;
  /// The numbers of the unsynced `NameChange`s in this directory, or of this file.
  std::set<std::uint64_t> unsynced_names;
  /// Whether any name of this inode may have reached the disk.
  bool has_synced_name = false;
  bool has_name = true;
  bool is_replaced = false;
  std::size_t open_files = 0;
};

class Volume;

class VolumeObserver : public LinkFor<Volume> {
 public:
  /// Called when the entry has been created, replaced or removed.
  virtual void on_name_changed(const Inode& directory, const std::string& name) = 0;
  virtual void on_written(const Inode& file) = 0;
  /// Must unlink the observer from the volume's list.
  virtual void on_power_lost() noexcept = 0;

 protected:
  ~VolumeObserver() = default;
};

class Volume {
 public:
  using Path = std::filesystem::path;
  using Node = std::shared_ptr<Inode>;

  Node find(const Path& path) const;
  Node find_file(const Path& path) const;
  Node find_dir(const Path& path) const;
  Node open(const Path& path, OpenOptions options);
  /// A removed file keeps its content, and counts towards the capacity, while a copy of the result
  /// exists.
  Node hold_open(const Node& file);
  /// Creates a new file at `path`, replacing any existing file.
  void replace(const Path& path, std::string bytes, bool durable);
  void make_dir(const Path& path, bool parents);
  void rename(const Path& from, const Path& to);
  void remove(const Path& path);

  /// Writes all the bytes or none.
  void write(Inode& file, std::uint64_t offset, std::string bytes);
  void resize(Inode& file, std::uint64_t size);

  static void sync_file(Inode& file);
  void sync_dir(const Inode& directory);
  void crash(Random& random, std::size_t sector_bytes);

  std::uint64_t capacity = 0;
  /// The modification time for the next changes.
  Duration now{};
  List<VolumeObserver, Volume> observers;

 private:
  struct Name {
    Node directory;
    std::string name;
  };

  /// A creation, a removal or a rename. An unused `from` or `to` has a null directory.
  struct NameChange {
    Node node;
    Name from;
    Name to;
    /// Whether `to` named another inode before.
    bool displaces = false;
  };

  Name name_of(const Path& path) const;
  static Node node_at(const Name& name);
  Node add(const Name& name, bool is_directory);
  void change(NameChange change);
  /// Removes a change from the unsynced changes, and returns it.
  NameChange take_change(std::uint64_t number);
  void sync_change(std::uint64_t number);
  void free_if_unreachable(Inode& file);
  static void apply(const NameChange& change, Inode::Entries Inode::* entries);
  void make_room(Inode& file, std::uint64_t size);
  void recover(Inode& node, Random& random, std::size_t sector_bytes);

  std::shared_ptr<std::uint64_t> use_ = std::make_shared<std::uint64_t>(0);
  Node root_ = std::make_shared<Inode>(true, use_);
  std::map<std::uint64_t, NameChange> unsynced_names_;
  std::uint64_t changes_made_ = 0;
};

}  // namespace tickloop::detail
