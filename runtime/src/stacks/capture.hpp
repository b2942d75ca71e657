// Copies the registers and the stack of another thread of this process, without waking it.
//
// A blocked thread gets no signal: /proc has its stack pointer and program counter. A running
// thread gets a signal from a timer on its own CPU clock. The kernel raises that signal only as the
// thread returns to user code, so it interrupts no system call.
#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <vector>

#include "base/descriptor.hpp"
#include "monitor/stamp_clock.hpp"

namespace tickloop::detail {

using Word = std::uint64_t;

struct StackCopy {
  /// Frames beyond this are lost.
  static constexpr std::size_t most_words = 256 * std::size_t{1024} / sizeof(Word);
  // DWARF's numbers for x86-64.
  static constexpr unsigned frame_pointer = 6;
  static constexpr unsigned stack_pointer = 7;
  static constexpr unsigned program_counter = 16;

  Nanos time = 0;
  std::array<Word, 17> registers{};
  /// If true, only the stack pointer and the program counter are known.
  bool was_blocked = false;
  /// The stack address from which `words` was copied.
  Word address = 0;
  std::vector<Word> words;
};

/// Prints that the stacks of `what` are not sampled, once for each `reason`, which is a literal.
void say_why_not(const char* what, const char* reason) noexcept;

/// Created and destroyed on the thread that it samples. Call the other functions from another
/// thread, one at a time.
class StackCapture {
 public:
  StackCapture();
  StackCapture(const StackCapture&) = delete;
  StackCapture& operator=(const StackCapture&) = delete;
  ~StackCapture();

  [[nodiscard]] bool works() const noexcept { return system_call_.valid() || signal_ != 0; }
  /// The return address into the thread's first function.
  [[nodiscard]] Word outermost_return() const noexcept { return outermost_return_; }

  /// Empty unless the thread is asleep in the kernel.
  std::optional<StackCopy> copy_if_blocked() const;

  /// Asks for a copy at the next tick of the kernel's clock that finds the thread running.
  void arm();
  void disarm() noexcept;
  /// Returns the copy that `arm` requested, or `nullopt` if it has not been made yet.
  std::optional<StackCopy> collect();

 private:
  enum class Stage : std::uint8_t { idle, armed, copying, copied };

  static void on_signal(int number, siginfo_t* info, void* context) noexcept;
  static int claim_signal() noexcept;
  void make_timer() noexcept;
  bool may_signal();
  void set_timer(long nanoseconds) const noexcept;
  /// Returns the number of words copied. Async-signal-safe.
  std::size_t copy_stack(StackCopy& copy, Word* room) const noexcept;
  [[nodiscard]] std::size_t words_above(Word stack_pointer) const noexcept;

  Word stack_bottom_ = 0;
  Word stack_top_ = 0;
  Word outermost_return_ = 0;
  clockid_t cpu_clock_{};
  Descriptor system_call_;
  Descriptor status_;

  /// 0 if there is no timer.
  int signal_ = 0;
  timer_t timer_{};
  /// How many times the thread had the signal blocked.
  int refusals_ = 0;
  Nanos quiet_until_ = 0;
  /// Passes the next three members between the signal handler and the sampling thread.
  std::atomic<Stage> stage_{Stage::idle};
  StackCopy by_signal_;
  std::size_t size_by_signal_ = 0;
  std::vector<Word> room_;
};

}  // namespace tickloop::detail
