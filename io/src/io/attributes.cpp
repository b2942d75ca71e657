#include "io/attributes.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <cerrno>
#include <string_view>
#include <vector>

namespace tickloop::detail {
namespace {

constexpr const char* access_list = "system.posix_acl_access";

bool vouches_for_content(std::string_view name) noexcept {
  return name == "security.capability" || name == "security.ima" || name == "security.evm";
}

/// Returns an error number, or 0.
int copy_attribute(const std::filesystem::path& from, int to, const char* name) {
  std::string wanted(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), name, wanted.data(), wanted.size());
  if (size < 0) return errno == ENODATA ? 0 : errno;
  wanted.resize(static_cast<std::size_t>(size));
  // Skip a value that is already right: we may not be allowed to set a security label.
  std::string present(wanted.size(), '\0');
  if (fgetxattr(to, name, present.data(), present.size()) == size && present == wanted) return 0;
  return fsetxattr(to, name, wanted.data(), wanted.size(), 0) == 0 ? 0 : errno;
}

}  // namespace

AttributeCopy copy_attributes(const std::filesystem::path& from, int to) {
  std::vector<char> names(XATTR_LIST_MAX);
  const ssize_t size = listxattr(from.c_str(), names.data(), names.size());
  if (size < 0) return errno == ENOTSUP ? AttributeCopy{} : AttributeCopy{false, errno, "list"};

  bool has_list = false;
  for (const char* next = names.data(); next < names.data() + size;) {
    const std::string name = next;
    next += name.size() + 1;
    if (name == access_list) {
      has_list = true;
    } else if (!vouches_for_content(name)) {
      if (const int error = copy_attribute(from, to, name.c_str())) return {false, error, name};
    }
  }
  // Copy the ACL last, because it may remove our own right to set the other attributes.
  if (has_list) return {true, copy_attribute(from, to, access_list), access_list};
  const bool is_gone = fremovexattr(to, access_list) == 0 || errno == ENODATA || errno == ENOTSUP;
  return {false, is_gone ? 0 : errno, access_list};
}

}  // namespace tickloop::detail
