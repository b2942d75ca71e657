// A queued callable and the source location that queued it, stored at its own size.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/detail/promise/invoke.hpp"

namespace tickloop::detail {

/// When something was queued, in a monitor's units.
using Stamp = std::int64_t;
inline constexpr Stamp no_stamp = -1;

class TaskInit;

/// The header of a task. The callable follows it in memory. A task is built where it will run, and
/// is never moved. The code that builds a task must end it with `run` or `destroy`.
class Task {
  struct Operations {
    void (*run)(Task&);
    void (*call)(Task&);
    void (*destroy)(Task&) noexcept;
    std::size_t size;
  };

  /// This pointer comes first, so a task's first word is even.
  const Operations* operations_;

 public:
  Site site;

  static constexpr std::size_t word = 8;
  /// The size of a task that holds an `F`, including the header and padding to align the callable.
  template <class F>
  static constexpr std::size_t size_of =
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a box is a pointer
      2 * word + (sizeof(F) + word - 1) / word * word + (alignof(F) - 1) / word * word;
  /// A larger callable is stored in a box on the heap.
  template <class F>
  static constexpr bool fits = sizeof(F) <= 256 && alignof(F) <= 64;
  static constexpr std::size_t largest = 2 * word + 256 + 64 - word;

  /// Calls the callable, and destroys it even if it throws.
  void run() { operations_->run(*this); }
  /// Calls a callable that was made `repeatable`, and keeps it.
  void call() { operations_->call(*this); }
  template <class F>
  [[nodiscard]] bool holds() const noexcept {
    return operations_ == &operations_of<F>;
  }
  /// Requires `holds<F>()`.
  template <class F>
  F& callable() noexcept {
    return *std::launder(static_cast<F*>(storage<F>()));
  }
  [[nodiscard]] std::size_t size() const noexcept { return operations_->size; }
  [[nodiscard]] bool needs_destroying() const noexcept { return operations_->destroy != nullptr; }
  void destroy() noexcept {
    if (needs_destroying()) operations_->destroy(*this);
  }

 private:
  friend class TaskInit;

  template <class F>
  void* storage() noexcept {
    auto* start = reinterpret_cast<std::byte*>(this + 1);
    if constexpr (alignof(F) > word) start += -reinterpret_cast<std::uintptr_t>(start) % alignof(F);
    return start;
  }

  template <class F>
  void emplace(F&& source) {
    using Callable = std::decay_t<F>;
    static_assert(std::is_invocable_v<Callable&>, "a task must be callable with no arguments");
    operations_ = &blank<size_of<Callable>>;
    ::new (storage<Callable>()) Callable(std::forward<F>(source));
    operations_ = &operations_of<Callable>;
  }
  void emplace_in_box(TaskInit inner);

  template <class F>
  static void destroy_as(Task& task) noexcept {
    std::destroy_at(std::addressof(task.callable<F>()));
  }
  template <class F>
  static void run_as(Task& task) {
    const OnExit end([&task] { destroy_as<F>(task); });
    static_cast<void>(call_once(task.site, task.callable<F>()));
  }
  template <class F>
  static void call_as(Task& task) {
    static_cast<void>(task.callable<F>()());
  }
  static void do_nothing(Task& /*task*/) {}

  template <class F>
  static constexpr Operations operations_of{
      &run_as<F>, &call_as<F>, std::is_trivially_destructible_v<F> ? nullptr : &destroy_as<F>,
      size_of<F>};
  /// The operations of a task whose callable is being constructed, or whose construction threw.
  template <std::size_t Size>
  static constexpr Operations blank{&do_nothing, &do_nothing, nullptr, Size};
};

static_assert(sizeof(Task) == 2 * Task::word);

/// A fixed-size task, which holds a callable of up to 40 bytes without a box.
struct TaskSlot : Task {
  std::array<std::byte, 40> room;
  Stamp stamp;
};

/// A type-erased reference to a callable, so that non-template code can put it in a task. The
/// callable is not moved or copied until `fill`.
class TaskInit {
 public:
  template <class F>
    requires(!std::is_same_v<std::remove_cvref_t<F>, TaskInit>)
  explicit TaskInit(F&& callable) noexcept : maker_(&maker_of<F>) {
    if constexpr (!Task::fits<std::decay_t<F>>) maker_ = &box_maker_of<F>;
    if constexpr (std::is_function_v<std::remove_reference_t<F>>) {
      source_ = reinterpret_cast<void*>(&callable);
    } else {
      source_ = const_cast<std::remove_cvref_t<F>*>(std::addressof(callable));
    }
  }

  /// The size of the task in bytes, at most `Task::largest`.
  [[nodiscard]] std::size_t size() const noexcept { return maker_->size; }

  /// `task` must have room for `size()` bytes. If this throws, `task` is left as a no-op.
  void fill(Task& task, Site site) const {
    task.site = site;
    maker_->fill(task, source_);
  }
  void fill(TaskSlot& slot, Site site) const {
    slot.site = site;
    size() <= sizeof(Task) + sizeof slot.room ? maker_->fill(slot, source_)
                                              : slot.emplace_in_box(*this);
  }

 private:
  struct Maker {
    void (*fill)(Task&, void* source);
    std::size_t size;
  };

  TaskInit(const Maker& maker, void* source) noexcept : maker_(&maker), source_(source) {}

  template <class F>
  static void fill_from(Task& task, void* source) {
    task.emplace(std::forward<F>(*reinterpret_cast<std::remove_reference_t<F>*>(source)));
  }
  template <class F>
  static void box_from(Task& task, void* source) {
    task.emplace_in_box(TaskInit(maker_of<F>, source));
  }

  template <class F>
  static constexpr Maker maker_of{&fill_from<F>, Task::size_of<std::decay_t<F>>};
  template <class F>
  static constexpr Maker box_maker_of{&box_from<F>, Task::size_of<Task*>};

  const Maker* maker_;
  void* source_;
};

}  // namespace tickloop::detail
