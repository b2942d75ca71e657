// The jobs that start from a path.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "files/file_job.hpp"
#include "tickloop/combinators.hpp"

namespace tickloop::detail {

class ReadFile : public PathJob<std::string> {
 public:
  ReadFile(std::filesystem::path file, std::size_t max_bytes)
      : PathJob("read_file", std::move(file)), max_bytes_(max_bytes) {}

 private:
  void work() override;
  [[noreturn]] void refuse_size() const;

  std::size_t max_bytes_;
};

/// Gives the outcome to a callback, in the completion's own task.
class ReadFileThen final : public ReadFile {
 public:
  using Callback = std::function<void(Settled<std::string>)>;

  ReadFileThen(std::filesystem::path file, std::size_t max_bytes, Callback callback)
      : ReadFile(std::move(file), max_bytes), callback_(std::move(callback)) {}

 private:
  void settle(const std::exception_ptr& reason) override;

  Callback callback_;
};

class WriteFile final : public PathJob<void> {
 public:
  WriteFile(std::filesystem::path file, std::string bytes)
      : PathJob("write_file", std::move(file)), bytes_(std::move(bytes)) {}

 private:
  void work() override;
  void replace(const std::filesystem::path& target, const struct stat* old);
  void write_all(int descriptor);
  /// Nothing if the way leads through /proc, whose links stand for open files and not for names.
  [[nodiscard]] std::optional<std::filesystem::path> behind_links() const;

  std::string bytes_;
};

class StatFile final : public PathJob<FileInfo> {
 public:
  explicit StatFile(std::filesystem::path file) : PathJob("stat", std::move(file)) {}

 private:
  void work() override {
    struct stat status{};
    checked([&] { return ::stat(path.c_str(), &status); });
    result_ = to_info(status);
  }
};

class OpenForReading final : public PathJob<File> {
 public:
  OpenForReading(std::filesystem::path file, std::shared_ptr<IoCore> io)
      : PathJob("open", std::move(file)), io_(std::move(io)) {}

 private:
  void work() override { result_.emplace(io_, std::make_shared<OpenFile>(open_for_reading(path))); }

  std::shared_ptr<IoCore> io_;
};

}  // namespace tickloop::detail
