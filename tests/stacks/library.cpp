#include <atomic>

extern "C" void spin_in_library(const std::atomic<bool>& is_over) {
  // clang-format off
  while (!is_over) {}
  // clang-format on
}
