// Replaces a file's content so that a reader, or a crash, finds the old or the new and never a
// part. What cannot be replaced is written in place.
#pragma once

#include <string>

#include "files/file_job.hpp"

namespace tickloop::detail {

class WriteFile final : public PathJob<void> {
 public:
  WriteFile(std::filesystem::path file, IoCore& io, std::string bytes, WriteOptions options,
            std::stop_token stop)
      : PathJob("write_file", std::move(file), true),
        io_(io),
        bytes_(std::move(bytes)),
        options_(options),
        stop_(std::move(stop)) {}

 private:
  bool writes() const noexcept override { return true; }
  void release() noexcept override { std::string().swap(bytes_); }
  void work() override;
  void settle(const std::exception_ptr& reason) override;

  /// Follows links, but not those of /proc, which stand for open files and not for names.
  std::filesystem::path behind_links() const;
  void write_to_descriptor(int number, const struct stat& status);
  void write_to_stream();
  void write_setting();
  void overwrite();
  void replace(const std::filesystem::path& target, const struct stat* old);
  void copy_access(const struct stat& old, int to);
  void sync_folder(const std::filesystem::path& folder, int file);

  Descriptor open_for_writing(int flags) const;
  void write_all(int descriptor);
  void sync(int descriptor) const;
  /// Throws, with `errno`, unless `succeeded`.
  void require(bool succeeded, const char* step) const;

  std::filesystem::path file_;
  IoCore& io_;
  std::string bytes_;
  WriteOptions options_;
  std::stop_token stop_;
  /// A pipe, a terminal or a socket, which `work` leaves to the loop.
  Descriptor stream_;
  PipeKind stream_kind_ = PipeKind::own;
};

}  // namespace tickloop::detail
