#include "tickloop/version.hpp"

#define TICKLOOP_QUOTE(major, minor, patch) #major "." #minor "." #patch
#define TICKLOOP_DOTTED(major, minor, patch) TICKLOOP_QUOTE(major, minor, patch)

const char* tickloop::version() noexcept {
  return TICKLOOP_DOTTED(TICKLOOP_VERSION_MAJOR, TICKLOOP_VERSION_MINOR, TICKLOOP_VERSION_PATCH);
}
