#include "simulated/volume.hpp"

#include <algorithm>
#include <cerrno>

namespace tickloop::detail {
namespace {

void require(bool condition, int error) {
  if (!condition)
    throw VolumeError{error};  // NOLINT(hicpp-exception-baseclass): it never leaves the disk
}

std::vector<std::string> parts_of_path(const std::filesystem::path& path) {
  std::vector<std::string> parts;
  for (const std::filesystem::path& part : ("/" / path).lexically_normal().relative_path()) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

void put_bytes(std::string& content, std::uint64_t offset, std::string_view bytes) {
  if (content.size() < offset + bytes.size()) content.resize(offset + bytes.size());
  content.replace(offset, bytes.size(), bytes);
}

void apply_change(const Inode::Change& change, std::string& content) {
  change.bytes.empty() ? content.resize(change.offset)
                       : put_bytes(content, change.offset, change.bytes);
}

/// Each sector is kept or lost independently. The file may still have grown to the write's end.
void tear(const Inode::Change& change, std::string& content, Random& random,
          std::size_t sector_bytes) {
  if (random.chance(0.5)) put_bytes(content, change.offset + change.bytes.size(), {});
  for (std::size_t done = 0; done < change.bytes.size();) {
    const std::size_t size = sector_bytes - (change.offset + done) % sector_bytes;
    if (random.chance(0.5))
      put_bytes(content, change.offset + done, std::string_view(change.bytes).substr(done, size));
    done += size;
  }
}

}  // namespace

Volume::Name Volume::name_of(const Path& path) const {
  Name name;
  for (std::string& part : parts_of_path(path)) {
    const Node directory = name.directory ? node_at(name) : root_;
    require(directory != nullptr, ENOENT);
    require(directory->is_directory, ENOTDIR);
    name = {directory, std::move(part)};
  }
  return name;
}

Volume::Node Volume::node_at(const Name& name) {
  require(name.directory != nullptr, EBUSY);
  const auto found = name.directory->entries.find(name.name);
  return found != name.directory->entries.end() ? found->second : nullptr;
}

Volume::Node Volume::find(const Path& path) const {
  const Name name = name_of(path);
  Node node = name.directory ? node_at(name) : root_;
  require(node != nullptr, ENOENT);
  return node;
}

Volume::Node Volume::find_file(const Path& path) const {
  Node node = find(path);
  require(!node->is_directory, EISDIR);
  return node;
}

Volume::Node Volume::find_dir(const Path& path) const {
  Node node = find(path);
  require(node->is_directory, ENOTDIR);
  return node;
}

Volume::Node Volume::add(const Name& name, bool is_directory) {
  auto node = std::make_shared<Inode>(is_directory, use_);
  node->modified = now;
  change({node, {}, name});
  return node;
}

void Volume::change(NameChange change) {
  const Node displaced = change.to.directory ? node_at(change.to) : change.node;
  change.displaces = change.to.directory && displaced;
  apply(change, &Inode::entries);
  if (change.to.directory) change.node->name = change.to.name;
  for (const Name* each : {&change.from, &change.to}) {
    observers.for_each([each](VolumeObserver& observer) {
      if (each->directory) observer.on_name_changed(*each->directory, each->name);
    });
  }
  const std::uint64_t number = ++changes_made_;
  for (const Node& each : {change.from.directory, change.to.directory,
                           change.node->is_directory ? nullptr : change.node}) {
    if (each) each->unsynced_names.insert(number);
  }
  const bool replaces = change.to.directory != nullptr;
  unsynced_names_.emplace(number, std::move(change));
  if (!displaced || displaced->is_directory) return;
  displaced->has_name = false;
  displaced->is_replaced = replaces;
  free_if_unreachable(*displaced);
}

Volume::NameChange Volume::take_change(std::uint64_t number) {
  NameChange change = std::move(unsynced_names_.extract(number).mapped());
  for (const Node& each : {change.from.directory, change.to.directory, change.node}) {
    if (each) each->unsynced_names.erase(number);
  }
  return change;
}

void Volume::sync_change(std::uint64_t number) {
  const NameChange change = take_change(number);
  change.node->has_synced_name = true;
  apply(change, &Inode::synced_entries);
}

Volume::Node Volume::hold_open(const Node& file) {
  ++file->open_files;
  return {file.get(), [this, file](Inode* /*same*/) {
            --file->open_files;
            free_if_unreachable(*file);
          }};
}

// A file that was created and removed between two syncs never reaches the disk. For any other file,
// a crash may bring back the synced content.
void Volume::free_if_unreachable(Inode& file) {
  if (file.has_name || file.open_files != 0) return;
  *use_ -= file.content.size();
  std::string().swap(file.content);
  if (file.has_synced_name) return;
  std::string().swap(file.synced_content);
  file.unsynced.clear();
  const std::set<std::uint64_t> numbers = std::exchange(file.unsynced_names, {});
  for (const std::uint64_t number : numbers) {
    const NameChange change = take_change(number);
    // A file that this file displaced must not survive a sync of the directory. If this file was
    // itself replaced under that name, the later change ensures that.
    if (!change.displaces || (file.is_replaced && number == *numbers.rbegin())) continue;
    change.to.directory->unsynced_names.insert(number);
    unsynced_names_.emplace(number, NameChange{change.node, change.to, {}});
  }
}

// A rename is lost if its source name never reached the disk.
void Volume::apply(const NameChange& change, Inode::Entries Inode::* entries) {
  if (change.from.directory) {
    Inode::Entries& names = *change.from.directory.*entries;
    const auto found = names.find(change.from.name);
    if (found == names.end() || (found->second != change.node && change.to.directory)) return;
    names.erase(found);
  }
  if (change.to.directory) (*change.to.directory.*entries)[change.to.name] = change.node;
}

Volume::Node Volume::open(const Path& path, OpenOptions options) {
  const Name name = name_of(path);
  const bool exists = !name.directory || node_at(name);
  require(!(exists && options.exclusive), EEXIST);
  if (!exists && (options.create || options.exclusive)) return add(name, false);
  Node file = find_file(path);
  if (options.truncate) resize(*file, 0);
  return file;
}

void Volume::replace(const Path& path, std::string bytes, bool durable) {
  const Name name = name_of(path);
  require(name.directory && !(node_at(name) && node_at(name)->is_directory), EISDIR);
  const auto file = std::make_shared<Inode>(false, use_);
  write(*file, 0, std::move(bytes));
  change({file, {}, name});
  if (!durable) return;
  sync_file(*file);
  sync_dir(*name.directory);
}

void Volume::make_dir(const Path& path, bool parents) {
  Path above = "/";
  for (const std::string& part : parents ? parts_of_path(path) : std::vector<std::string>()) {
    const Name name = name_of(above /= part);
    require((node_at(name) ? node_at(name) : add(name, true))->is_directory, ENOTDIR);
  }
  if (parents) return;
  const Name name = name_of(path);
  require(name.directory && !node_at(name), EEXIST);
  add(name, true);
}

void Volume::rename(const Path& from, const Path& to) {
  const Name source = name_of(from);
  const Name target = name_of(to);
  const Node node = find(from);
  const Node replaced = node_at(target);
  if (replaced == node) return;
  const std::vector<std::string> outer = parts_of_path(from);
  require(std::ranges::mismatch(outer, parts_of_path(to)).in1 != outer.end(), EINVAL);
  require(!replaced || replaced->is_directory == node->is_directory,
          node->is_directory ? ENOTDIR : EISDIR);
  require(!replaced || replaced->entries.empty(), ENOTEMPTY);
  change({node, source, target});
  // Sync a directory's move to another parent at once. If a crash kept only some such moves, a
  // directory could end up inside itself.
  if (!node->is_directory || source.directory == target.directory) return;
  while (!unsynced_names_.empty()) sync_change(unsynced_names_.begin()->first);
}

void Volume::remove(const Path& path) {
  const Node node = find(path);
  const Name name = name_of(path);
  require(name.directory != nullptr, EBUSY);
  require(node->entries.empty(), ENOTEMPTY);
  change({node, name, {}});
}

void Volume::make_room(Inode& file, std::uint64_t size) {
  require(size <= file.content.size() ||
              size - file.content.size() <= capacity - std::min(*use_, capacity),
          ENOSPC);
  const std::size_t before = file.content.size();
  file.content.resize(size);
  *use_ += size - before;
  file.modified = now;
  observers.for_each([&](VolumeObserver& observer) { observer.on_written(file); });
}

void Volume::write(Inode& file, std::uint64_t offset, std::string bytes) {
  if (bytes.empty()) return;
  make_room(file, std::max<std::uint64_t>(file.content.size(), offset + bytes.size()));
  put_bytes(file.content, offset, bytes);
  file.unsynced.push_back({offset, std::move(bytes)});
}

void Volume::resize(Inode& file, std::uint64_t size) {
  make_room(file, size);
  file.unsynced.push_back({size});
}

void Volume::sync_file(Inode& file) {
  for (const Inode::Change& change : std::exchange(file.unsynced, {}))
    apply_change(change, file.synced_content);
}

// Syncing a rename from another directory also syncs the earlier changes of that directory.
void Volume::sync_dir(const Inode& directory) {
  std::set<std::uint64_t> left = directory.unsynced_names;
  std::set<const Inode*> directories{&directory};
  std::vector<std::uint64_t> covered;
  while (!left.empty()) {
    const std::uint64_t number = covered.emplace_back(left.extract(std::prev(left.end())).value());
    const NameChange& change = unsynced_names_.at(number);
    for (const Node& other : {change.from.directory, change.to.directory}) {
      if (other && directories.insert(other.get()).second)
        left.insert(other->unsynced_names.begin(), other->unsynced_names.lower_bound(number));
    }
  }
  for (; !covered.empty(); covered.pop_back()) sync_change(covered.back());
}

void Volume::crash(Random& random, std::size_t sector_bytes) {
  // If a change is lost, later changes to the same names are lost too.
  std::set<std::pair<Node, std::string>> lost;
  while (!unsynced_names_.empty()) {
    const std::uint64_t number = unsynced_names_.begin()->first;
    const NameChange& change = unsynced_names_.begin()->second;
    const std::pair from(change.from.directory, change.from.name);
    const std::pair to(change.to.directory, change.to.name);
    if (random.chance(0.5) && !lost.contains(from) && !lost.contains(to)) {
      sync_change(number);
      continue;
    }
    if (from.first) lost.insert(from);
    if (to.first) lost.insert(to);
    take_change(number);
  }
  recover(*root_, random, sector_bytes);
}

void Volume::recover(Inode& node, Random& random, std::size_t sector_bytes) {
  for (const Inode::Change& change : std::exchange(node.unsynced, {})) {
    const std::uint64_t fate = random.below(3);
    if (fate == 0) apply_change(change, node.synced_content);
    if (fate == 1 && !change.bytes.empty()) tear(change, node.synced_content, random, sector_bytes);
  }
  *use_ += node.synced_content.size() - node.content.size();
  node.content = node.synced_content;
  node.entries = node.synced_entries;
  node.has_name = true;
  node.is_replaced = false;
  for (const auto& [name, child] : node.entries) {
    child->name = name;
    recover(*child, random, sector_bytes);
  }
}

}  // namespace tickloop::detail
