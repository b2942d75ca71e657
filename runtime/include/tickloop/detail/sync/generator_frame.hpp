// What makes `AsyncGenerator<T>` a coroutine type. Loop thread only.
#pragma once

#include <coroutine>
#include <memory>
#include <stop_token>
#include <utility>

#include "tickloop/detail/sync/any_channel.hpp"

namespace tickloop::detail {

class GeneratorCore;

/// The consumer's side.
class AnyGenerator {
 public:
  AnyGenerator() = default;
  explicit AnyGenerator(std::shared_ptr<GeneratorCore> core) noexcept : core_(std::move(core)) {}
  AnyGenerator(AnyGenerator&& other) noexcept = default;
  AnyGenerator& operator=(AnyGenerator other) noexcept {
    core_.swap(other.core_);
    return *this;
  }
  ~AnyGenerator();

  void next(PromiseState& promise, const std::stop_token& stop, Site site) const;

 private:
  std::shared_ptr<GeneratorCore> core_;
};

class GeneratorFrame : public Frame {
 public:
  explicit GeneratorFrame(GiveEnd end);
  GeneratorFrame(const GeneratorFrame&) = delete;
  GeneratorFrame& operator=(const GeneratorFrame&) = delete;
  ~GeneratorFrame();

  // NOLINTBEGIN(readability-convert-member-functions-to-static): called on an object
  std::suspend_always initial_suspend() noexcept { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  [[nodiscard]] const PromiseState* state() const noexcept { return nullptr; }
  // NOLINTEND(readability-convert-member-functions-to-static)
  void return_void() noexcept;
  void unhandled_exception() noexcept;

  /// Resumes the coroutine if another `next` waits, and otherwise leaves it suspended.
  void deliver(ItemPointer item);

 protected:
  AnyGenerator start(std::coroutine_handle<> coroutine) noexcept;

 private:
  std::shared_ptr<GeneratorCore> core_;
};

/// As in JavaScript, `co_yield` first awaits its operand.
template <class T>
class YieldAwaiter final : public Resumption {
 public:
  YieldAwaiter(GeneratorFrame& frame, StateOf<T>& operand, bool is_promise) noexcept
      : frame_(frame),
        operand_(&operand),
        extra_hops_(is_promise && current_context->slow_await ? 2 : 0) {}

  template <class P>
  void await_suspend(std::coroutine_handle<P> coroutine, Site origin = Site::current()) {
    operand_->attach(suspend(this_context(), coroutine, origin));
  }

  void await_resume() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  void run() override {
    if (extra_hops_-- > 0) return current_context->add_microtask(owned_again(*this));
    ItemPointer item;
    try {
      item = make_item<T>(operand_->result());
    } catch (...) {
      failure_ = std::current_exception();
    }
    item ? frame_.deliver(std::move(item)) : Resumption::run();
  }

 private:
  GeneratorFrame& frame_;
  Handle<StateOf<T>> operand_;
  int extra_hops_;
  std::exception_ptr failure_;
};

}  // namespace tickloop::detail
