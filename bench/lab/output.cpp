#include "lab/output.hpp"

#include <fmt/format.h>
#include <cstdio>
#include <fstream>

#include "lab/session.hpp"
#include "lab/units.hpp"

namespace tickloop::lab {
namespace {

std::string cannot_write(const char* option, const std::filesystem::path& path) {
  return fmt::format("{}: cannot write {}: {}", option, path.string(),
                     std::generic_category().message(errno));
}

}  // namespace

void Output::write(const char* option, const std::filesystem::path& path,
                   const std::function<std::string()>& make_text) {
  if (path.empty()) return;
  try {
    const std::string text = make_text();
    std::ofstream file(path);
    if (file << text) file.close();
    note(path, file ? "" : cannot_write(option, path));
  } catch (const std::exception& error) {
    note(path, fmt::format("{}: {}", option, error.what()));
  }
}

void Output::note(const std::filesystem::path& path, const std::string& error) {
  if (error.empty()) {
    written_ += "Wrote " + path.string() + '\n';
  } else {
    errors_.push_back(error);
  }
}

bool Output::finish(const std::string& text) {
  show_progress("");
  // Ctrl-C also ends the program that reads our output, which is no failure of ours.
  if (const int error = print(text + written_); error != 0 && !(error == EPIPE && interrupted()))
    errors_.push_back("cannot write to standard output: " + std::generic_category().message(error));
  for (const std::string& error : errors_) show_error(error);
  return errors_.empty();
}

int print(const std::string& text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0
             ? 0
             : errno;
}

void check_writable(const char* option, const std::filesystem::path& path) {
  std::error_code ignored;
  const bool existed = std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
  if (!std::ofstream(path, std::ios::app)) throw UsageError(cannot_write(option, path));
  if (!existed) std::filesystem::remove(path);
}

}  // namespace tickloop::lab
