// Reads a whole file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>

#include "files/file_job.hpp"
#include "tickloop/combinators.hpp"

namespace tickloop::detail {

class ReadFile : public FileJob<std::string> {
 public:
  ReadFile(std::filesystem::path path, std::size_t max_bytes)
      : path_(std::move(path)), max_bytes_(max_bytes) {}

  [[nodiscard]] std::string describe() const override {
    return describe_file_operation("read_file", path_);
  }

 private:
  void work() override;
  [[noreturn]] void refuse_size() const;

  std::filesystem::path path_;
  std::size_t max_bytes_;
};

/// Gives the outcome to a callback, in the completion's own task.
class ReadFileThen final : public ReadFile {
 public:
  using Callback = std::function<void(Settled<std::string>)>;

  ReadFileThen(std::filesystem::path path, std::size_t max_bytes, Callback callback)
      : ReadFile(std::move(path), max_bytes), callback_(std::move(callback)) {}

 private:
  void settle(const std::exception_ptr& reason) override;

  Callback callback_;
};

}  // namespace tickloop::detail
