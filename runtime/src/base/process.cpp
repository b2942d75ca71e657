// Process-wide concerns: misuse, `exit`, and the module that the library is linked into.
#include "base/process.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "tickloop/detail/base/assert.hpp"
#include "tickloop/detail/base/misuse.hpp"

// The C++ ABI functions that `atexit` and `dlclose` are built on.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)
extern "C" int __cxa_atexit(void (*handler)(void*), void* argument, void* group) noexcept;
extern "C" void __cxa_finalize(void* group);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)

namespace tickloop::detail {

namespace {

constexpr const char* how_to_share =
    "An application and a plugin must share one copy: link both to the shared library, or link the "
    "application with -rdynamic";

constinit std::atomic<bool> exiting{false};
constinit thread_local bool withdraws_handler = false;

// The handler is alone in its group, so that `__cxa_finalize` can unregister it. Doing so also
// calls the handler.
[[gnu::destructor(102)]] void withdraw_exit_handler() noexcept {
  withdraws_handler = true;
  __cxa_finalize(&exiting);
  withdraws_handler = false;
}

}  // namespace

bool process_is_exiting() noexcept { return exiting.load(); }

// `exit` runs handlers and destructors in reverse order, so this moves the handler to the front.
void watch_for_exit() noexcept {
  withdraw_exit_handler();
  const auto handler = [](void* /*none*/) {
    if (!withdraws_handler) exiting = true;
  };
  __cxa_atexit(handler, nullptr, &exiting);
}

// `exit` destroys the calling thread's thread-locals before any static object, and never destroys
// those created later. So `Verdict` aborts only if the thread ends in the ordinary way.
void abort_unless_exiting(const char* what, const char* circumstance) noexcept {
  struct Verdict {
    ~Verdict() { abort_for_destroying(what, circumstance); }
    const char* what;
    const char* circumstance;
  };
  if (!process_is_exiting()) {
    thread_local const Verdict at_the_end_of_the_thread{what, circumstance};
  }
}

void abort_for_destroying(const char* what, const char* circumstance) noexcept {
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
