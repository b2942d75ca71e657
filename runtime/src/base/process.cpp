// What concerns the whole process: misuse, `exit`, and the module that the library is linked into.
#include "base/process.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "tickloop/detail/base/assert.hpp"
#include "tickloop/detail/base/misuse.hpp"

namespace tickloop::detail {

// An `atexit` handler would not do: static objects that are made after it is registered are
// destroyed before it runs.
bool process_is_exiting() noexcept {
  bool exiting = false;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* result) {
        if (_Unwind_GetRegionStart(frame) == reinterpret_cast<_Unwind_Ptr>(&std::exit))
          *static_cast<bool*>(result) = true;
        return _URC_NO_REASON;
      },
      &exiting);
  return exiting;
}

void abort_unless_exiting(const char* what, const char* circumstance) noexcept {
  if (process_is_exiting()) return;
  static_cast<void>(std::fprintf(stderr, "tickloop: %s was destroyed %s\n", what, circumstance));
  std::abort();
}

pid_t process_id() noexcept {
  static pid_t id = getpid();
  static const bool follows_forks = pthread_atfork(nullptr, nullptr, [] { id = getpid(); }) == 0;
  return follows_forks ? id : getpid();
}

void pin_module() noexcept {
  Dl_info module{};
  if (dladdr(reinterpret_cast<void*>(&pin_module), &module) != 0)
    static_cast<void>(dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE));
}

namespace {

const char* const how_to_share =
    "A host and a plugin must share one copy: link both to the shared library, or link the host "
    "with -rdynamic";

}  // namespace

void assertion_failed(const char* condition, std::source_location place) noexcept {
  static_cast<void>(std::fprintf(stderr, "tickloop: %s:%u: assertion failed: %s\n",
                                 place.file_name(), place.line(), condition));
  std::abort();
}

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
