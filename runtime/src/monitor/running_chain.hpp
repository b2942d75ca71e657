// The coroutine that the loop has resumed, and those that await it. The watchdog cannot follow the
// loop's own pointers during a stall, so the loop writes them here before each resumption.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "monitor/published.hpp"
#include "promise/await_text.hpp"
#include "promise/await_tree.hpp"
#include "tickloop/detail/promise/coroutine.hpp"

namespace tickloop::detail {

class RunningChain {
 public:
  // Loop thread.

  void clear() noexcept { size_.set(0); }
  /// Follows the first waiter of each promise.
  void set(const Frame& frame) noexcept {
    constexpr std::size_t most_hops = 24;
    version_.add(1);
    std::atomic_thread_fence(std::memory_order_release);  // Partner: `read`.
    std::size_t size = 0;
    const Work* work = &frame;
    for (std::size_t hop = 0; work != nullptr && hop < most_hops && size < steps_.size(); ++hop) {
      if (const Frame* each = work->as_frame()) steps_[size++].set(*each);
      work = first_waiter_of(*work);
    }
    size_.set(size);
    std::atomic_thread_fence(std::memory_order_release);  // Partner: `read`.
    version_.add(1);
  }

  /// Any thread. Outermost first, and empty if the loop changed it meanwhile.
  std::vector<AwaitStep> read() const {
    const std::uint64_t version = version_.get();
    std::atomic_thread_fence(std::memory_order_acquire);  // Partner: `set`.
    std::vector<AwaitStep> chain;
    for (std::size_t index = size_.get(); index > 0; --index)
      chain.push_back(steps_[index - 1].get());
    std::atomic_thread_fence(std::memory_order_acquire);  // Partner: `set`.
    if (version % 2 != 0 || version_.get() != version) chain.clear();
    return chain;
  }

 private:
  class Step {
   public:
    void set(const Frame& frame) noexcept {
      const std::string_view label = frame.label();
      site_.set(frame.site);
      label_size_.set(static_cast<std::uint8_t>(label.size()));
      for (std::size_t index = 0; index < label.size(); ++index) label_[index].set(label[index]);
    }
    AwaitStep get() const {
      AwaitStep step{.site = site_.get(), .label = std::string(label_size_.get(), ' ')};
      step.name = short_function_name(step.site.function_name());
      for (std::size_t index = 0; index < step.label.size(); ++index)
        step.label[index] = label_[index].get();
      return step;
    }

   private:
    Published<Site> site_;
    Published<std::uint8_t> label_size_;
    std::array<Published<char>, longest_label> label_;
  };

  static const Work* first_waiter_of(const Work& work) noexcept {
    const Work* waiter = nullptr;
    const auto takes = [&](Microtask& reaction) { return is_waiter(waiter = reaction.as_work()); };
    const PromiseState* result = work.promise();
    if (result != nullptr && result->reactions().any_of(takes)) return waiter;
    return work.owner() != nullptr ? work.owner()->call : nullptr;
  }

  /// Odd while the loop writes.
  Published<std::uint64_t> version_;
  Published<std::size_t> size_;
  std::array<Step, 8> steps_;
};

}  // namespace tickloop::detail
