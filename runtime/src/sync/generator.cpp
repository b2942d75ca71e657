// A generator is a coroutine that feeds a channel, and is resumed only while a receiver waits.

#include "base/process.hpp"
#include "sync/channel_core.hpp"
#include "sync/graceful_owner.hpp"
#include "tickloop/detail/sync/generator_frame.hpp"

namespace tickloop::detail {

class GeneratorCore {
 public:
  explicit GeneratorCore(GiveEnd end)
      : items(std::make_shared<ChannelCore>(ChannelCore::Kind::generator, unlimited, end, Site())) {
  }

  void close(std::exception_ptr error) const noexcept {
    if (items) items->close(std::move(error));
  }

  void finish() noexcept { close(nullptr); }

  MemberMicrotask<GeneratorCore, &GeneratorCore::finish> finish_later{*this, Site()};
  /// Null once the `AsyncGenerator` is gone.
  std::shared_ptr<ChannelCore> items;
  GracefulOwner::Pointer owner{new GracefulOwner({}, nullptr)};
  std::coroutine_handle<> coroutine;
  /// It waits for a `next`. At any other point of suspension it is its owner's.
  bool parked = true;
};

AnyGenerator::~AnyGenerator() {
  if (!core_) return;
  if (core_->items->out_of_reach("an AsyncGenerator")) {
    leak(core_);
    return;
  }
  {
    std::optional<DestroyingWork> unwanted;
    if (current_context != nullptr) unwanted.emplace();
    core_->items.reset();
  }
  core_->owner.reset();
  if (std::exchange(core_->parked, false)) core_->coroutine.destroy();
}

void AnyGenerator::next(PromiseState& promise, const std::stop_token& stop, Site site) const {
  if (!core_) misuse("this AsyncGenerator is empty or moved from");
  ChannelCore& items = *core_->items;
  if (!items.attached() || !items.is_on_this_thread())
    wrong_thread(
        "an AsyncGenerator was used on a thread other than its loop's, or after that loop's end");
  items.receive(promise, stop, site);
  if (!promise.pending() || !std::exchange(core_->parked, false)) return;
  const EnteredOwner entered(core_->owner.get());
  core_->coroutine.resume();
}

GeneratorFrame::GeneratorFrame(GiveEnd end) : core_(std::make_shared<GeneratorCore>(end)) {}

GeneratorFrame::~GeneratorFrame() {
  if (core_->items && !core_->items->closed() && !core_->finish_later.linked())
    core_->close(cancellation_of(
        [] { return "an AsyncGenerator whose coroutine waited for what can never come"; }));
}

AnyGenerator GeneratorFrame::start(std::coroutine_handle<> coroutine) noexcept {
  core_->coroutine = coroutine;
  return AnyGenerator(core_);
}

// Node 10 awaits what a generator returns, even nothing.
void GeneratorFrame::return_void() noexcept {
  current_context->slow_await ? current_context->add_microtask(core_->finish_later)
                              : core_->finish();
}

void GeneratorFrame::unhandled_exception() noexcept { core_->close(std::current_exception()); }

void GeneratorFrame::deliver(ItemPointer item) {
  core_->items->put(std::move(item));
  core_->parked = !core_->items->has_receiver();
  if (!core_->parked) core_->coroutine.resume();
}

}  // namespace tickloop::detail
