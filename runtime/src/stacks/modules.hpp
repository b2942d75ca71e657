// The executable and the shared libraries of this process, as libdw knows them, and the unwinding
// of copied stacks. One thread at a time.
#pragma once

#include <elfutils/libdwfl.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "stacks/capture.hpp"

namespace tickloop::detail {

/// Whether a module or a source file came with the system or the compiler.
bool belongs_to_the_system(std::string_view path) noexcept;

/// The files opened for libdw, which maps each file that it gets and never retries a failure.
class OpenedFiles {
 public:
  /// Opens only a regular file.
  Descriptor open(const std::filesystem::path& path);
  /// Whether a file has been overwritten in place, so that reading its mapping could raise SIGBUS,
  /// or could not be opened because descriptors ran out.
  [[nodiscard]] bool are_stale() const noexcept;

 private:
  /// The inode, the size and the time of the last change.
  using Version = std::array<std::int64_t, 4>;

  static std::optional<Version> version_of(const std::filesystem::path& path) noexcept;

  std::map<std::filesystem::path, Version> versions_;
  bool lacked_a_descriptor_ = false;
};

class Modules {
 public:
  /// Reads the process's mappings again. If this returns false, nothing else may be called.
  bool refresh();
  /// Changes whenever cached information about a module becomes invalid.
  [[nodiscard]] std::uint64_t generation() const noexcept { return generation_; }
  /// Returns null if no module contains the address.
  [[nodiscard]] Dwfl_Module* at(Word address) const noexcept;

  /// Returns an address inside the current instruction of each frame, innermost first.
  /// `outermost_return` is where the thread's stack ends.
  std::vector<Word> unwind(const StackCopy& copy, Word outermost_return);

 private:
  /// `frame_pointer` is a guess, or 0.
  std::vector<Word> walk(Word frame_pointer);
  [[nodiscard]] bool follows_call_to(Word return_address, Word function) const noexcept;

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  OpenedFiles files_;
  bool is_attached_ = false;
  std::uint64_t generation_ = 0;
  /// For libdw's callbacks.
  const StackCopy* copy_ = nullptr;
  Word frame_pointer_ = 0;
};

}  // namespace tickloop::detail
