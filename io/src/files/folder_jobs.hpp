// The jobs that read and change folders.
#pragma once

#include <dirent.h>
#include <memory>
#include <vector>

#include "files/path_jobs.hpp"

namespace tickloop::detail {

/// What changes a folder. `change` gives an error number, or 0.
class ChangeFolder : public PathJob<void> {
 public:
  using Change = int (*)(const std::filesystem::path& path);

  ChangeFolder(std::filesystem::path file, const char* operation, Change change)
      : PathJob(operation, std::move(file), true), change_(change) {}

 private:
  bool writes() const noexcept override { return true; }
  void work() override {
    if (const int error = change_(reachable_path()); error != 0) fail_with(error);
  }

  Change change_;
};

int make_folder(const std::filesystem::path& path);
int make_folders(const std::filesystem::path& path);
int remove_entry_at(const std::filesystem::path& path);
int sync_folder_at(const std::filesystem::path& path);

Promise<void> rename_in_order(IoCore& io, std::filesystem::path from,
                              const std::filesystem::path& to, const std::stop_token& stop,
                              Site site);

/// `whole_path` is what `path` meant at the call.
AsyncGenerator<DirectoryEntry> list_folder(std::shared_ptr<IoCore> io, std::filesystem::path path,
                                           std::filesystem::path whole_path, Site site);

}  // namespace tickloop::detail
