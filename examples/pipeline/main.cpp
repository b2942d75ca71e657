// Hashes every file under a folder: a few at a time, each with a `parallel_for` over its blocks.
// It shows progress on stderr, and stops at the first error. Usage: example-pipeline [FOLDER]
#include <oneapi/tbb/parallel_for.h>

#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <string_view>
#include <tickloop/tickloop.hpp>
#include <vector>

namespace tl = tickloop;
using namespace std::chrono_literals;
using Path = std::filesystem::path;

namespace {

constexpr std::size_t files_at_once = 16;

/// FNV-1a, continued from `hash`.
std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t hash = 0xCBF29CE484222325) {
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return hash;
}

/// Runs on the pool.
std::uint64_t hash_blocks(const std::string& bytes) {
  constexpr std::size_t block = 65'536;
  std::vector<std::uint64_t> hashes((bytes.size() + block - 1) / block);
  tbb::parallel_for(std::size_t{0}, hashes.size(), [&](std::size_t index) {
    hashes[index] = hash_bytes(std::string_view(bytes).substr(index * block, block));
  });
  return hash_bytes(
      {reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(std::uint64_t)});
}

tl::Promise<void> list(tl::FileSystem& files, Path root, tl::Channel<Path> paths) {
  using enum std::filesystem::file_type;
  for (std::vector<Path> folders{std::move(root)}; !folders.empty();) {
    const Path folder = std::move(folders.back());
    folders.pop_back();
    const tl::AsyncGenerator<tl::DirectoryEntry> entries = files.list(folder);
    while (const std::optional<tl::DirectoryEntry> entry = co_await entries.next()) {
      const Path path = folder / entry->name;
      std::filesystem::file_type type = entry->type;
      if (type == directory) folders.push_back(path);
      if (type == symlink) {
        // A link to a folder is not followed, and a link to nothing is an error.
        const tl::FileInfo target = co_await files.stat(path);
        type = target.type;
      }
      if (type == regular) co_await paths.send(path);
    }
  }
  paths.close();
}

tl::Promise<void> hash_files(tl::Io& io, tl::Channel<Path> paths, std::size_t& done) {
  while (const std::optional<Path> path = co_await paths.receive()) {
    std::string bytes = co_await io.read_file(*path);
    const std::uint64_t hash = co_await io.offload(hash_blocks, std::move(bytes));
    std::printf("%016" PRIx64 "  %s\n", hash, path->c_str());
    ++done;
  }
}

tl::Promise<void> hash_folder(tl::Io& io, Path folder, std::size_t& done) {
  const tl::Channel<Path> paths(files_at_once);
  const auto start_stages = [&](tl::Scope& stages) {
    stages.spawn([&] { return list(io.files(), folder, paths); });
    for (std::size_t count = 0; count < files_at_once; ++count)
      stages.spawn([&] { return hash_files(io, paths, done); });
  };
  co_await tl::with_scope(start_stages);
}

}  // namespace

int main(int argc, char** argv) {
  std::size_t done = 0;
  const auto show = [&done](const char* note) {
    static_cast<void>(std::fprintf(stderr, "%zu files hashed%s\n", done, note));
  };
  try {
    tl::Loop loop;
    tl::Io io(loop);
    loop.unref(loop.every(500ms, [&] { show(" so far"); }));
    loop.run_until(hash_folder(io, argc > 1 ? argv[1] : PROJECT_FOLDER "/runtime", done));
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("the output could not be written");
    show(" in all");
  } catch (const std::exception& error) {
    show((std::string(", and then an error: ") + error.what()).c_str());
    return 1;
  }
}
