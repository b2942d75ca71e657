// The lab as a library. A program registers its own queues and workloads, and gets every command,
// option, check and report of tickloop-lab. Link tickloop::lab.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tickloop/detail/lab_queue.hpp"
#include "tickloop/loop.hpp"

namespace tickloop::lab {

/// What a queue's constructor may take.
struct Setup {
  /// The lab lets at most this many of its tasks wait, and rejects the others itself.
  std::size_t capacity;
  /// The number of threads that call `push`. New threads are started for each slice of a run.
  std::size_t producers;
  /// The consumer thread's loop, for a queue that is built on tickloop.
  Loop& loop;
};

/// A queue under test. `subject` makes one.
struct Subject {
  std::string name;
  detail::QueueFactory make;
};

/// Registers a queue as `--subject NAME`. The lab makes one `Queue`, from a `Setup` if it has such
/// a constructor, and calls these members:
///
/// - `push(task)`, on every producer thread at once. It returns nothing, or false to reject the
///   task. A task is a trivially copyable function object of `--payload` bytes, so `push` is a
///   template or takes a `std::function<void()>`.
/// - `run()`, on the consumer thread. It runs tasks, and may wait for them. It may return at any
///   time, and is then called again.
/// - `stop()`, only if `run` does not return by itself. It is called from inside a task, and makes
///   that call of `run` return.
template <class Queue>
Subject subject(std::string name) {
  return {std::move(name), detail::make_queue<detail::SameFor<Queue>::template Type>};
}

/// The same, for a queue that is a template on the type of its tasks, such as a ring.
template <template <class> class Queue>
Subject subject(std::string name) {
  return {std::move(name), detail::make_queue<Queue>};
}

/// What every task does, whichever queue carries it. `workload` makes one.
struct Workload {
  std::string name;
  /// The size of the message. A task has 16 bytes more.
  std::size_t bytes = 0;
  /// Writes the message. It may be empty.
  std::function<void(std::byte* message, std::uint64_t number)> fill;
  std::function<void(const std::byte* message)> handle;
};

/// Registers `handle()` as `--workload NAME`. Every task calls it on the consumer thread, and the
/// task's latency lasts until it returns.
template <class Handle>
Workload workload(std::string name, Handle handle) {
  static_assert(std::is_invocable_v<Handle&>,
                "A handler that takes a message needs workload(name, make, handle)");
  return {std::move(name), 0, {}, [handle = detail::shared(std::move(handle))](const std::byte*) {
            (*handle)();
          }};
}

/// The same, for tasks that carry a message. `make(number)` returns the message, and is called on
/// every producer thread at once, never twice with the same number in one run. `handle(message)`
/// gets a copy that has been through the queue.
template <class Make, class Handle>
Workload workload(std::string name, Make make, Handle handle) {
  static_assert(std::is_invocable_v<const Make&, std::uint64_t>,
                "make takes a number, and may not be mutable, since the producers share it");
  using Message = std::decay_t<std::invoke_result_t<const Make&, std::uint64_t>>;
  static_assert(
      std::is_trivially_copyable_v<Message>,
      "A message must be trivially copyable. Send a pointer to prepared data, or an index");
  static_assert(sizeof(Message) + sizeof(detail::Stamp) <= detail::task_sizes.back(),
                "A task has at most 64 KiB. Send a pointer to a larger message");
  return {std::move(name), sizeof(Message),
          [make = detail::shared(std::move(make))](std::byte* bytes, std::uint64_t number) {
            const Message message = std::as_const(*make)(number);
            std::memcpy(bytes, &message, sizeof message);
          },
          [handle = detail::shared(std::move(handle))](const std::byte* bytes) {
            auto message = detail::copy_from<Message>(bytes);
            (*handle)(message);
          }};
}

/// What a program adds to the lab. A name has 1 to 24 letters, digits, or any of "_-.+".
struct Additions {
  /// Without `--subject`, these are measured beside tickloop.
  std::vector<Subject> subjects = {};
  /// Without `--workload`, the first is used.
  std::vector<Workload> workloads = {};
};

/// Runs the command that the arguments name, and returns the exit status. The calling thread is the
/// consumer, and must not have a `Loop`. This handles SIGINT and SIGTERM, and ignores SIGPIPE. If a
/// queue hangs, or a queue or workload throws, it prints why and ends the process with status 1.
int main(int argc, char** argv, const Additions& additions = {});

}  // namespace tickloop::lab
