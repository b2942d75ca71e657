// Reads a whole file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>

#include "files/file_job.hpp"

namespace tickloop::detail {

class ReadFile final : public FileJob<std::string> {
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

}  // namespace tickloop::detail
