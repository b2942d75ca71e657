// The executable and the shared libraries of this process, as libdw knows them, and the unwinding
// of copied stacks. One thread at a time.
#pragma once

#include <elfutils/libdwfl.h>

#include <memory>
#include <string_view>
#include <vector>

#include "stacks/capture.hpp"

namespace tickloop::detail {

/// Whether a module or a source file came with the system or the compiler.
bool belongs_to_the_system(std::string_view path) noexcept;

class Modules {
 public:
  /// Reads the process's mappings again. Returns whether a module has gone.
  bool refresh();
  /// Null if the address is in none.
  [[nodiscard]] Dwfl_Module* at(Word address) const noexcept;

  /// Returns an address inside the current instruction of each frame, innermost first.
  /// `outermost_return` is where the thread's stack ends.
  std::vector<Word> unwind(const StackCopy& copy, Word outermost_return);

 private:
  /// `frame_pointer` is a guess, or 0.
  std::vector<Word> walk(Word frame_pointer);
  [[nodiscard]] bool follows_call_to(Word return_address, Word function) const noexcept;

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  bool is_attached_ = false;
  /// For libdw's callbacks.
  const StackCopy* copy_ = nullptr;
  Word frame_pointer_ = 0;
};

}  // namespace tickloop::detail
