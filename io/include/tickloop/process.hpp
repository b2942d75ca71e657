// Child processes. Loop thread only.
#pragma once

#include <array>
#include <concepts>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "tickloop/io.hpp"
#include "tickloop/stream.hpp"

namespace tickloop {

enum class Stdio : std::uint8_t {
  inherit,
  pipe,  ///< Read the output, or the child blocks when the pipe is full.
  null,
};

struct ProcessOptions {
  Stdio input = Stdio::inherit;
  Stdio output = Stdio::inherit;
  Stdio errors = Stdio::inherit;
  /// The child's working directory. By default it is this process's at the time of the call.
  std::filesystem::path folder{};
  /// Added to this process's variables, or with `clear_environment`, the only ones.
  std::map<std::string, std::string> environment{};
  bool clear_environment = false;
  /// Gives the child a process group of its own, so that `kill` and `kill_on_drop` also reach the
  /// programs that it starts. The terminal's Ctrl-C then does not reach the child.
  bool group = false;
  /// Sends SIGKILL once the `Process`, its pipes and its pending waits have all been destroyed, or
  /// the loop ends.
  bool kill_on_drop = false;
};

struct ExitStatus {
  /// The exit code, or -1 if a signal ended the child.
  int code = -1;
  /// The signal that ended the child, or 0 if it exited.
  int signal = 0;

  /// Returns true if the child exited with code 0.
  [[nodiscard]] bool success() const noexcept { return code == 0; }
};

/// A child process. Copies refer to the same child. When the last copy is destroyed, the pipes are
/// closed and the child keeps running, unless it has `kill_on_drop`; it leaves no zombie. If it has
/// been sent input, its output is discarded until a second after the last of that input.
class Process {
 public:
  Process() = default;

  // These return the child's standard streams. Each throws `std::logic_error` unless its option was
  // `Stdio::pipe`.

  [[nodiscard]] Stream input() const { return pipe(0); }
  [[nodiscard]] Stream output() const { return pipe(1); }
  [[nodiscard]] Stream errors() const { return pipe(2); }

  /// Fulfils when the child has ended, even if other processes still hold its pipes. `stop` ends
  /// only the wait. Rejects with `no_child_process` if the program ignores SIGCHLD, or has reaped
  /// the child itself.
  [[nodiscard]] Promise<ExitStatus> wait(const std::stop_token& stop = {},
                                         Site site = Site::current()) const;
  /// Sends `signal` to the child. Returns false if the child has ended; the rest of its `group`
  /// gets the signal even then. It never reaches another process that has the same id.
  bool kill(int signal = SIGTERM) const;  // NOLINT(modernize-use-nodiscard)
  /// Returns the child's process id.
  [[nodiscard]] int id() const;

 private:
  friend struct detail::Access;

  Process(detail::Access /*key*/, const std::shared_ptr<detail::ProcessCore>& core,
          std::array<std::optional<Stream>, 3> pipes);
  [[nodiscard]] detail::ProcessCore& core() const;
  [[nodiscard]] Stream pipe(std::size_t number) const;

  std::shared_ptr<detail::ProcessCore> core_;
  std::array<std::optional<Stream>, 3> pipes_;
};

namespace detail {
Promise<Process> spawn_process(Io& io, std::vector<std::string> arguments,
                               const ProcessOptions& options, const std::stop_token& stop,
                               Site site);
}

/// Starts the program `arguments[0]` from the pool, with no shell. A name without a slash is
/// searched for in the child's PATH, and a relative path starts from the child's working directory.
/// The child has no blocked or ignored signal, and inherits only the three standard descriptors. If
/// the start is cancelled after the child was created, the child is killed. If the child inherits
/// standard output or standard error, what this loop has queued for them is written first.
template <std::convertible_to<ProcessOptions> Options = ProcessOptions>
PromiseFrom<Process, Options> start_process(Io& io, std::vector<std::string> arguments,
                                            Options&& options, const std::stop_token& stop = {},
                                            Site site = Site::current()) {
  return detail::spawn_process(io, std::move(arguments), options, stop, site);
}

/// The same, with default options.
inline Promise<Process> start_process(Io& io, std::vector<std::string> arguments,
                                      Site site = Site::current()) {
  return detail::spawn_process(io, std::move(arguments), {}, {}, site);
}

}  // namespace tickloop
