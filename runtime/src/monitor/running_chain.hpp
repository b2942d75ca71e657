// The coroutine that the loop has resumed, and its awaiters. The watchdog cannot follow the loop's
// pointers during a stall, so the loop copies the chain here before each resumption.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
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
  /// Records the chain from `frame` outwards, through the first waiter of each promise.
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

  /// Any thread. Returns the chain, outermost first, or nothing if the loop changed it meanwhile.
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
      std::size_t done = 0;
      for (Word word = 0; done + sizeof word <= label.size(); done += sizeof word) {
        std::memcpy(&word, label.data() + done, sizeof word);
        label_[done / sizeof word].set(word);
      }
      if (done == label.size()) return;
      Word last = 0;
      label.copy(reinterpret_cast<char*>(&last), sizeof last, done);
      label_[done / sizeof last].set(last);
    }
    AwaitStep get() const {
      std::array<Word, words> text{};
      std::ranges::transform(label_, text.begin(), &Published<Word>::get);
      const Site site = site_.get();
      return {short_function_name(site.function_name()), site,
              std::string(reinterpret_cast<const char*>(text.data()), label_size_.get())};
    }

   private:
    using Word = std::uint64_t;
    static constexpr std::size_t words = longest_label / sizeof(Word) + 1;

    Published<Site> site_;
    Published<std::uint8_t> label_size_;
    std::array<Published<Word>, words> label_;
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
