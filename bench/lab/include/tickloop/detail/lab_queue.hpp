// How the lab, which learns the size of a task only at run time, calls a queue that needs the
// task's type at compile time.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

namespace tickloop::lab {

struct Setup;

namespace detail {

/// The start of every task.
struct Stamp {
  /// From the start of the slice.
  std::uint64_t planned_ns : 48;
  std::uint64_t stream : 16;
  /// Counts the accepted tasks of the stream, and wraps.
  std::uint32_t sequence;
  /// How long after its planned time the task was sent.
  float lag_ns;
};

/// Every multiple of 8 from 16 to 256, and then 384, 512, 768 and so on to 64 KiB.
inline constexpr auto task_sizes = [] {
  std::array<std::size_t, 47> sizes{};
  for (std::size_t next = sizeof(Stamp); std::size_t& size : sizes) {
    size = next;
    next += next < 256 ? 8 : std::bit_floor(next) / 2;
  }
  return sizes;
}();

/// Counts the task that starts at `bytes`, and gives its message to the workload.
void deliver(const std::byte* bytes);

template <std::size_t Size>
struct Task {
  void operator()() const { deliver(bytes.data()); }

  alignas(Stamp) std::array<std::byte, Size> bytes;
};

template <class T>
T copy_from(const std::byte* bytes) {
  std::array<std::byte, sizeof(T)> copy;
  std::memcpy(copy.data(), bytes, sizeof(T));
  return std::bit_cast<T>(copy);
}

/// Lets a `std::function` hold what cannot be copied.
template <class F>
std::shared_ptr<F> shared(F function) {
  return std::make_shared<F>(std::move(function));
}

/// A queue of any type, for tasks of one size.
struct AnyQueue {
  std::shared_ptr<void> object;
  bool (*push)(void* object, const std::byte* task);
  void (*run)(void* object);
  void (*stop)(void* object);
};

/// `size` is an index into `task_sizes`.
using QueueFactory = AnyQueue (*)(const Setup& setup, std::size_t size);

template <class Queue, class T>
bool push_to(void* object, const std::byte* bytes) {
  Queue& queue = *static_cast<Queue*>(object);
  static_assert(requires { queue.push(std::declval<T>()); }, "A queue needs push(auto task)");
  T task;
  std::memcpy(&task, bytes, sizeof task);
  if constexpr (std::is_void_v<decltype(queue.push(std::declval<T>()))>) {
    queue.push(static_cast<T&&>(task));
    return true;
  } else {
    static_assert(std::is_same_v<decltype(queue.push(std::declval<T>())), bool>,
                  "A queue's push returns void, or a bool that is false for a rejected task");
    return queue.push(static_cast<T&&>(task));
  }
}

template <class Queue>
AnyQueue construct(const Setup& setup, bool (*push)(void*, const std::byte*)) {
  static_assert(requires(Queue queue) { queue.run(); }, "A queue needs run()");
  Queue* queue = nullptr;
  if constexpr (requires { Queue(setup); }) {
    queue = new Queue(setup);
  } else {
    queue = new Queue();
  }
  void (*const destroy)(void*) = [](void* object) { delete static_cast<Queue*>(object); };
  return {{static_cast<void*>(queue), destroy},
          push,
          [](void* object) { static_cast<void>(static_cast<Queue*>(object)->run()); },
          []([[maybe_unused]] void* object) {
            if constexpr (requires(Queue each) { each.stop(); })
              static_cast<Queue*>(object)->stop();
          }};
}

template <class Queue>
struct SameFor {
  template <class>
  using Type = Queue;
};

template <template <class> class Queue, class T>
AnyQueue make_queue_of(const Setup& setup) {
  return construct<Queue<T>>(setup, push_to<Queue<T>, T>);
}

template <template <class> class Queue>
AnyQueue make_queue(const Setup& setup, std::size_t size) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{&make_queue_of<Queue, Task<task_sizes[Index]>>...}.at(size)(setup);
  }(std::make_index_sequence<task_sizes.size()>());
}

}  // namespace detail
}  // namespace tickloop::lab
