// A temporary file, for reads to have something to read.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include "base/descriptor.hpp"

namespace tickloop::lab {

class ScratchFile {
 public:
  explicit ScratchFile(const std::string& content)
      : path_(std::filesystem::temp_directory_path() / "tickloop-lab-XXXXXX") {
    const tickloop::detail::Descriptor file(mkstemp(path_.data()));
    if (write(file.get(), content.data(), content.size()) != static_cast<ssize_t>(content.size())) {
      throw tickloop::detail::os_error(errno, "cannot write " + path_);
    }
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace tickloop::lab
