#include "tickloop/detail/base/misuse.hpp"

#include <stdexcept>
#include <string>

namespace tickloop::detail {
namespace {

const char* const how_to_share =
    "A host and a plugin must share one copy: link both to the shared library, or link the host "
    "with -rdynamic";

}  // namespace

void misuse(const char* message) { throw std::logic_error(std::string("tickloop: ") + message); }

void wrong_thread(const char* message) {
  throw std::logic_error(
      std::string("tickloop: ") + message +
      ". If this is the loop's thread, the process has two copies of tickloop. " + how_to_share);
}

void second_copy() {
  throw std::logic_error(
      std::string("tickloop: this Loop was made by another copy of tickloop in this process. ") +
      how_to_share);
}

}  // namespace tickloop::detail
