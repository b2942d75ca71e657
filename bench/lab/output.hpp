// Writes a command's files, and then prints. No failure stops what comes after it.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tickloop::lab {

class Output {
 public:
  /// `option` is the one that named `path`.
  void write(const char* option, const std::filesystem::path& path,
             const std::function<std::string()>& make_text);

  /// Prints `text`, and then what was written and what failed. Says whether all went well.
  bool finish(const std::string& text);

 private:
  /// `error` is empty if all went well.
  void note(const std::filesystem::path& path, const std::string& error);

  std::string written_;
  std::vector<std::string> errors_;
};

/// Gives an error number, or 0.
int print(const std::string& text);

/// Throws a `UsageError` unless `path` can be written.
void check_writable(const char* option, const std::filesystem::path& path);

}  // namespace tickloop::lab
