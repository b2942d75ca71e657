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
  /// Makes a channel item from the value that `co_yield` has awaited.
  using MakeItem = ItemPointer (*)(GeneratorFrame& frame);

  explicit GeneratorFrame(GiveEnd end);
  ~GeneratorFrame();

  // NOLINTBEGIN(readability-convert-member-functions-to-static): called on an object
  std::suspend_always initial_suspend() noexcept { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  // NOLINTEND(readability-convert-member-functions-to-static)
  void return_void() noexcept;
  void unhandled_exception(Site function = Site::current()) noexcept;

  /// Called after `suspend`. As in JavaScript, `co_yield` first awaits its operand.
  void yield_when_settled(Handle<PromiseState>&& operand, bool is_promise, MakeItem make) noexcept;
  /// Throws if the operand has rejected.
  void after_yield();

 protected:
  AnyGenerator start(std::coroutine_handle<> coroutine) noexcept;

 private:
  explicit GeneratorFrame(std::shared_ptr<GeneratorCore> core) noexcept;
  void run() final;

  std::shared_ptr<GeneratorCore> core_;
  /// Null except while `co_yield` awaits its operand.
  MakeItem make_item_ = nullptr;
  std::exception_ptr yield_failure_;
};

template <class T>
class YieldAwaiter final : public Suspension {
 public:
  YieldAwaiter(StateOf<T>& operand, bool is_promise) noexcept
      : operand_(&operand), is_promise_(is_promise) {}

  template <class P>
  void await_suspend(std::coroutine_handle<P> coroutine, Site origin = Site::current()) {
    static_cast<GeneratorFrame&>(suspend(coroutine, origin))
        .yield_when_settled(std::move(operand_), is_promise_, [](GeneratorFrame& frame) {
          return make_item<T>(frame.take_result<T>());
        });
  }
  void await_resume() const { static_cast<GeneratorFrame*>(frame_)->after_yield(); }

 private:
  Handle<PromiseState> operand_;
  bool is_promise_;
};

}  // namespace tickloop::detail
