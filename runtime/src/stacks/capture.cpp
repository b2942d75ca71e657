#include "stacks/capture.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/utsname.h>
#include <ucontext.h>
#include <unwind.h>

#include <algorithm>
#include <charconv>
#include <mutex>
#include <set>

#include "base/non_blocking.hpp"
#include "base/process.hpp"
#include "monitor/thread_usage.hpp"

namespace tickloop::detail {
namespace {

/// A leaf function may keep its data up to this many bytes below the stack pointer.
constexpr Word red_zone = 128;

[[gnu::tls_model("initial-exec")]] constinit thread_local StackCapture* own_capture = nullptr;

Word hexadecimal(std::string_view text) noexcept {
  Word number = 0;
  if (text.starts_with("0x")) text.remove_prefix(2);
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  return number;
}

Word outermost_return_of_this_thread() noexcept {
  Word last = 0;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* result) {
        if (const Word address = _Unwind_GetIP(frame)) *static_cast<Word*>(result) = address;
        return _URC_NO_REASON;
      },
      &last);
  return last;
}

/// `reason` must be a string literal.
bool is_new_reason(const char* reason) {
  static auto& mutex = *new std::mutex;
  static auto& said = *new std::set<const char*>;
  const std::scoped_lock lock(mutex);
  return said.insert(reason).second;
}

/// Returns null if a signal is harmless here.
const char* reason_against_signals() noexcept {
  utsname system{};
  uname(&system);
  char* rest = nullptr;
  const long major = std::strtol(system.release, &rest, 10);
  if (std::pair(major, std::strtol(rest + 1, nullptr, 10)) < std::pair(5L, 10L))
    return "before Linux 5.10 the signal could interrupt a system call";
  stack_t alternate{};
  sigaltstack(nullptr, &alternate);
  if ((alternate.ss_flags & SS_DISABLE) == 0 &&
      alternate.ss_size < static_cast<std::size_t>(sysconf(_SC_MINSIGSTKSZ)) + 1024)
    return "the thread's alternate signal stack is too small";
  return dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr ? "ThreadSanitizer delays signals" : nullptr;
}

}  // namespace

void say_why_not(const char* what, const char* reason) noexcept {
  report_line([&] {
    return is_new_reason(reason)
               ? "the stacks of " + std::string(what) + " are not sampled: " + reason
               : "";
  });
}

StackCapture::StackCapture() {
#ifndef __x86_64__
  say_why_not("stalls", "that needs an x86-64 processor");
  return;
#endif
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) {
    say_why_not("stalls", "the thread's stack cannot be found without /proc");
    return;
  }
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  stack_top_ = reinterpret_cast<Word>(bottom) + size;
  // With no stack limit, the main thread's reported stack reaches down to the heap, which can grow.
  stack_bottom_ = stack_top_ - std::min(size, std::size_t{1} << 30);
  outermost_return_ = outermost_return_of_this_thread();
  pthread_getcpuclockid(pthread_self(), &cpu_clock_);
  room_.resize(StackCopy::most_words);

  // Open this file now: a process that later changes its user can still read it, but not open it.
  system_call_ = Descriptor(open("/proc/thread-self/syscall", O_RDONLY | O_CLOEXEC));
  if (!system_call_.valid())
    say_why_not("blocked callbacks", "/proc/thread-self/syscall cannot be opened");
  status_ = Descriptor(open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC));
  make_timer();
}

StackCapture::~StackCapture() {
  own_capture = nullptr;
  if (signal_ != 0) timer_delete(timer_);
}

void StackCapture::make_timer() noexcept {
  const auto refuse = [](const char* reason) { say_why_not("running callbacks", reason); };
  if (const char* reason = reason_against_signals()) return refuse(reason);
  if (!status_.valid()) return refuse("/proc/thread-self/status cannot be opened");
  static const int signal = claim_signal();
  if (signal == 0) return refuse("no signal is free");
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event._sigev_un._tid = gettid();
  if (timer_create(cpu_clock_, &event, &timer_) != 0) return refuse("timer_create was refused");
  signal_ = signal;
  own_capture = this;
  // A program that uses a signalfd may have blocked all signals.
  sigset_t ours;
  sigemptyset(&ours);
  sigaddset(&ours, signal);
  pthread_sigmask(SIG_UNBLOCK, &ours, nullptr);
}

// SIGURG is harmless if the program resets its handlers, and does not stop a debugger. The
// fallbacks avoid the lowest real-time signals, which programs use, and the highest, Valgrind's.
int StackCapture::claim_signal() noexcept {
  for (const int signal : {SIGURG, SIGRTMAX - 3, SIGRTMAX - 4, SIGRTMAX - 5}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    if (sigaction(signal, &action, nullptr) != 0) continue;
    pin_module();
    return signal;
  }
  return 0;
}

void StackCapture::on_signal(int /*number*/, siginfo_t* /*info*/,
                             [[maybe_unused]] void* context) noexcept {
  StackCapture* self = own_capture;
  Stage armed = Stage::armed;
  // Partner: `arm`.
  if (self == nullptr ||
      !self->stage_.compare_exchange_strong(armed, Stage::copying, std::memory_order_acquire))
    return;
#ifdef __x86_64__
  constexpr std::array order{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                             REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                             REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  const greg_t* registers = static_cast<const ucontext_t*>(context)->uc_mcontext.gregs;
  for (std::size_t index = 0; index < order.size(); ++index)
    self->by_signal_.registers[index] = static_cast<Word>(registers[order[index]]);
#endif
  self->size_by_signal_ = self->copy_stack(self->by_signal_, self->room_.data());
  self->stage_.store(Stage::copied, std::memory_order_release);  // Partner: `collect`.
}

std::size_t StackCapture::words_above(Word stack_pointer) const noexcept {
  // A fiber or a signal handler may have a stack of its own, whose end is not known.
  if (stack_pointer < stack_bottom_ + red_zone || stack_pointer >= stack_top_) return 0;
  return std::min((stack_top_ - stack_pointer + red_zone) / sizeof(Word), StackCopy::most_words);
}

// Does not use `memcpy`, which sanitizers intercept.
__attribute__((no_sanitize("address", "thread", "undefined"))) std::size_t StackCapture::copy_stack(
    StackCopy& copy, Word* room) const noexcept {
  const Word stack_pointer = copy.registers[StackCopy::stack_pointer] & ~Word{7};
  const std::size_t size = words_above(stack_pointer);
  copy.time = read_clock(CLOCK_MONOTONIC);
  copy.address = stack_pointer - red_zone;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is a register's value
  const auto* words = reinterpret_cast<const volatile Word*>(copy.address);
  for (std::size_t index = 0; index < size; ++index) room[index] = words[index];
  return size;
}

std::optional<StackCopy> StackCapture::copy_if_blocked() const {
  const Nanos cpu_before = read_clock(cpu_clock_);
  // The line is "running", or ends with the stack pointer and the program counter.
  std::array<char, 256> room{};
  std::string_view line = read_proc_file(system_call_, room);
  StackCopy copy{.was_blocked = true};
  for (const unsigned number : {StackCopy::program_counter, StackCopy::stack_pointer}) {
    const std::size_t space = line.rfind(' ');
    if (space == std::string_view::npos) return std::nullopt;
    copy.registers.at(number) = hexadecimal(line.substr(space + 1));
    line = line.substr(0, space);
  }
  copy.words.resize(words_above(copy.registers[StackCopy::stack_pointer] & ~Word{7}));
  copy_stack(copy, copy.words.data());
  // If the thread has run meanwhile, the copy may be torn.
  if (read_clock(cpu_clock_) != cpu_before) return std::nullopt;
  return copy;
}

// A signal that is blocked would stay pending, and could interrupt a `ppoll` that unblocks it.
bool StackCapture::may_signal() {
  if (signal_ == 0) return false;
  struct sigaction action{};
  if (sigaction(signal_, nullptr, &action) != 0 || action.sa_sigaction != on_signal) {
    say_why_not("running callbacks", "the program has replaced the handler of the signal");
    return false;
  }
  std::array<char, 8192> room{};
  const std::string_view status = read_proc_file(status_, room);
  constexpr std::string_view field = "\nSigBlk:\t";
  const std::size_t place = status.find(field);
  const bool is_blocked =
      place == std::string_view::npos ||
      (hexadecimal(status.substr(place + field.size())) >> (signal_ - 1) & 1) != 0;
  // A thread that has blocked the signal once may do so again between this check and the next tick.
  constexpr int most_refusals = 8;
  const Nanos now = read_clock(CLOCK_MONOTONIC);
  if (is_blocked) quiet_until_ = now + 2'000'000'000;
  if (is_blocked && refusals_ < most_refusals && ++refusals_ == most_refusals)
    say_why_not("running callbacks", "the loop's thread has blocked the signal");
  return refusals_ < most_refusals && now >= quiet_until_;
}

// The timer must be relative: with an absolute time in the past, the kernel would signal at once.
void StackCapture::set_timer(long nanoseconds) const noexcept {
  const itimerspec once{.it_interval = {}, .it_value = {0, nanoseconds}};
  timer_settime(timer_, 0, &once, nullptr);
}

void StackCapture::arm() {
  if (!may_signal()) return disarm();
  Stage idle = Stage::idle;
  // Partner: `on_signal`.
  if (stage_.compare_exchange_strong(idle, Stage::armed, std::memory_order_release)) set_timer(1);
}

void StackCapture::disarm() noexcept {
  Stage armed = Stage::armed;
  if (stage_.compare_exchange_strong(armed, Stage::idle, std::memory_order_relaxed)) set_timer(0);
}

std::optional<StackCopy> StackCapture::collect() {
  // Partner: `on_signal`.
  if (stage_.load(std::memory_order_acquire) != Stage::copied) return std::nullopt;
  StackCopy copy = by_signal_;
  copy.words.assign(room_.data(), room_.data() + size_by_signal_);
  stage_.store(Stage::idle, std::memory_order_relaxed);
  return copy;
}

}  // namespace tickloop::detail
