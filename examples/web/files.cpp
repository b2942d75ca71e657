#include "files.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <string>

namespace web {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t index = 0; index < text.size(); ++index) {
    auto byte = static_cast<unsigned char>(text[index]);
    if (byte == '%') {
      const std::string_view digits = text.substr(index + 1, 2);
      if (digits.size() != 2 ||
          std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end())
        return std::nullopt;
      index += 2;
    }
    if (byte == 0) return std::nullopt;
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace

std::optional<fs::path> find_file(const fs::path& root, std::string_view target) {
  const std::optional<std::string> name = percent_decoded(target);
  if (!name || !name->starts_with('/')) return std::nullopt;
  std::error_code error;
  // For each request, since a deployment may point `root` at another release.
  const fs::path top = fs::canonical(root, error);
  if (error) return std::nullopt;
  // ".." is resolved first, so that a request cannot tell what exists outside.
  fs::path file = top / fs::path(*name).lexically_normal().relative_path();
  if (fs::is_directory(file, error)) file /= "index.html";
  file = fs::canonical(file, error);
  if (error || std::ranges::mismatch(top, file).in1 != top.end() ||
      !fs::is_regular_file(file, error))
    return std::nullopt;
  return file;
}

const char* media_type_of(const fs::path& file) {
  static const std::map<fs::path, const char*> types{
      {".css", "text/css"},       {".html", "text/html; charset=utf-8"}, {".jpg", "image/jpeg"},
      {".js", "text/javascript"}, {".json", "application/json"},         {".png", "image/png"},
      {".svg", "image/svg+xml"},  {".txt", "text/plain; charset=utf-8"}};
  const auto found = types.find(file.extension());
  return found != types.end() ? found->second : "application/octet-stream";
}

}  // namespace web
