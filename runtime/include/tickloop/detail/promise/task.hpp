// A queued callable and the place that queued it, in one cache line.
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

/// A slot that is filled where it will run, so a task is never moved. Whoever fills it ends it
/// with `run` or `destroy`.
class Task {
 public:
  static constexpr std::size_t inline_size = 40;

  Site site;
  Stamp stamp;

  template <class F>
  static constexpr bool fits = sizeof(F) <= inline_size && alignof(F) <= alignof(std::max_align_t);

  template <class F>
  void emplace(F&& callable) {
    using Callable = std::decay_t<F>;
    static_assert(std::is_invocable_v<Callable&>, "a task must be callable with no arguments");
    if constexpr (fits<Callable>) {
      ::new (storage_.data()) Callable(std::forward<F>(callable));
    } else {
      ::new (storage_.data()) Callable*(new Callable(std::forward<F>(callable)));
    }
    operations_ = &operations_of<Callable>;
  }

  /// Calls the callable, and destroys it even if it throws.
  void run() { operations_->run(*this); }
  /// Calls a callable that was made `repeatable`, and keeps it.
  void call() { operations_->call(*this); }
  template <class F>
  [[nodiscard]] bool holds() const noexcept {
    return operations_ == &operations_of<F>;
  }
  [[nodiscard]] bool needs_destroying() const noexcept { return operations_->destroy != nullptr; }
  void destroy() noexcept {
    if (needs_destroying()) operations_->destroy(*this);
  }

 private:
  struct Operations {
    void (*run)(Task&);
    void (*call)(Task&);
    void (*destroy)(Task&) noexcept;
  };

  template <class F>
  F& callable() noexcept {
    if constexpr (fits<F>) {
      return *std::launder(reinterpret_cast<F*>(storage_.data()));
    } else {
      return **std::launder(reinterpret_cast<F**>(storage_.data()));
    }
  }

  template <class F>
  static void destroy_as(Task& task) noexcept {
    if constexpr (fits<F>) {
      std::destroy_at(std::addressof(task.callable<F>()));
    } else {
      delete std::addressof(task.callable<F>());
    }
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

  template <class F>
  static constexpr Operations operations_of{
      &run_as<F>, &call_as<F>,
      fits<F>&& std::is_trivially_destructible_v<F> ? nullptr : &destroy_as<F>};

  alignas(std::max_align_t) std::array<std::byte, inline_size> storage_;
  const Operations* operations_;
};

static_assert(sizeof(Task) == 64);

/// Refers to a callable, so that code which is not a template can put it in a task. The callable
/// is not touched until then.
class TaskInit {
 public:
  template <class F>
    requires(!std::is_same_v<std::remove_cvref_t<F>, TaskInit>)
  explicit TaskInit(F&& callable) noexcept : fill_(&fill_from<F>) {
    if constexpr (std::is_function_v<std::remove_reference_t<F>>) {
      source_ = reinterpret_cast<void*>(&callable);
    } else {
      source_ = const_cast<std::remove_cvref_t<F>*>(std::addressof(callable));
    }
  }

  /// If this throws, `task` is left as one that does nothing.
  void fill(Task& task, Site site) const {
    task.site = site;
    fill_(task, source_);
  }

 private:
  struct DoNothing {
    void operator()() const noexcept {}
  };

  template <class F>
  static void fill_from(Task& task, void* source) {
    task.emplace(DoNothing());
    task.emplace(std::forward<F>(*reinterpret_cast<std::remove_reference_t<F>*>(source)));
  }

  void (*fill_)(Task&, void*);
  void* source_;
};

}  // namespace tickloop::detail
