// The calling thread's loop. These are set for as long as the thread has one.
//
// Every program links this file, and it is always compiled with debug information. From it
// tickloop-gdb.py learns the layout of the types that it reads.
#include "sources/work_sources.hpp"
#include "sync/wait_queue.hpp"
#include "tickloop/detail/promise/combination.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local Core* current_core = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local WorkSources* current_sources = nullptr;

struct TypesForDebuggers {
  Frame* frame;
  Combination* combination;
  Combination::Input* input;
  QueuedWait* wait;
};
[[gnu::used]] constinit TypesForDebuggers types_for_debuggers{};

}  // namespace tickloop::detail
