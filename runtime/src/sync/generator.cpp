// A generator is a coroutine that feeds a channel, and is resumed only while a receiver waits.
#include "base/process.hpp"
#include "promise/owner_tree.hpp"
#include "sync/channel_core.hpp"
#include "tickloop/detail/sync/generator_frame.hpp"
#include "tickloop/options.hpp"

namespace tickloop::detail {

class GeneratorCore final : public Owner {
 public:
  explicit GeneratorCore(GiveEnd end)
      : items(std::make_shared<ChannelCore>(ChannelCore::Kind::generator, unlimited, end, Site())) {
    attach_to(top_owner(), Bond::standalone);
  }

  void finish() noexcept { items->close(nullptr); }

  MemberMicrotask<GeneratorCore, &GeneratorCore::finish> finish_later{*this, Site()};
  const std::shared_ptr<ChannelCore> items;
  /// Keeps this object alive from the `AsyncGenerator`'s destruction until its work is destroyed.
  std::shared_ptr<GeneratorCore> self;

 private:
  std::string describe_owner() const override { return "an AsyncGenerator"; }
  void on_ended() noexcept override { std::exchange(self, nullptr); }
  void for_each_waiter(const std::function<void(Work*)>& visit) override {
    items->for_each_receive(visit);
  }
};

AnyGenerator::~AnyGenerator() {
  if (!core_) return;
  if (core_->items->out_of_reach("an AsyncGenerator")) {
    leak(core_);
    return;
  }
  if (core_->parent() == nullptr) return;
  GeneratorCore& core = *core_;
  core.items->parked_producer = nullptr;
  core.self = std::move(core_);
  core.end({"the end of its AsyncGenerator"});
}

void AnyGenerator::next(PromiseState& promise, const std::stop_token& stop, Site site) const {
  // In a chain of generators each one resumes the next, so the depth of recursion is limited.
  constexpr int deepest = 64;
  static thread_local int depth = 0;
  if (!core_) misuse("this AsyncGenerator is empty or moved from");
  ChannelCore& items = *core_->items;
  if (!items.attached() || !items.is_on_this_thread())
    wrong_thread(
        "an AsyncGenerator was used on a thread other than its loop's, or after that loop's end");
  items.receive(promise, stop, site);
  if (items.parked_producer == nullptr || !items.wants_more()) return;
  Microtask& frame = *std::exchange(items.parked_producer, nullptr);
  if (depth == deepest) return current_context->add_microtask(frame);
  ++depth;
  frame.run();
  --depth;
}

GeneratorFrame::GeneratorFrame(GiveEnd end)
    : GeneratorFrame(std::make_shared<GeneratorCore>(end)) {}

GeneratorFrame::GeneratorFrame(std::shared_ptr<GeneratorCore> core) noexcept
    : Frame(*core), core_(std::move(core)) {}

GeneratorFrame::~GeneratorFrame() {
  ChannelCore& items = *core_->items;
  items.parked_producer = nullptr;
  if (!items.closed() && !core_->finish_later.linked())
    items.close(failure_at(ECANCELED,
                           core_->dead() ? "an AsyncGenerator that waited"
                                         : "an AsyncGenerator that waited for what can never come",
                           site, core_.get()));
  leave();
}

AnyGenerator GeneratorFrame::start(std::coroutine_handle<> coroutine) noexcept {
  suspend(coroutine, Site());
  core_->items->parked_producer = this;
  return AnyGenerator(core_);
}

// Node 10 awaits a generator's return value, even when there is none.
void GeneratorFrame::return_void() noexcept {
  current_context->slow_await ? current_context->add_microtask(core_->finish_later)
                              : core_->finish();
}

void GeneratorFrame::unhandled_exception(Site function) noexcept {
  core_->items->gives_error_once = true;
  core_->items->close(escaped_exception(function));
}

void GeneratorFrame::yield_when_settled(Handle<PromiseState>&& operand, bool is_promise,
                                        MakeItem make) noexcept {
  make_item_ = make;
  if (is_promise && current_context->slow_await) node10_step_ = Node10Step::second_last_hop;
  source_ = std::move(operand);
  attach_to_source();
}

void GeneratorFrame::after_yield() {
  if (yield_failure_) std::rethrow_exception(std::exchange(yield_failure_, nullptr));
}

void GeneratorFrame::run() {
  if (!is_due()) return;
  if (const MakeItem make = std::exchange(make_item_, nullptr)) {
    ChannelCore& items = *core_->items;
    try {
      items.put(make(*this));
    } catch (...) {
      yield_failure_ = std::current_exception();
    }
    if (!yield_failure_ && !items.wants_more()) {
      items.parked_producer = this;
      return;
    }
  }
  resume();
}

}  // namespace tickloop::detail
