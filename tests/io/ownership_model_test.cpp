// Random trees of scopes, timeouts, choices, generators, jobs and crashes. Every value must arrive
// once and in order, every callee must end before its caller, and nothing may hang.
#include <numeric>

#include "support/fixtures.hpp"

namespace {

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::logic_error(complaint);
}

class Model {
 public:
  explicit Model(tl::Loop& loop) : loop_(loop) {}

  void run() {
    const tl::TimerId feeding = loop_.every(1ms, [this] { feed(); });
    host_.set_job_time(tl::Latency::fixed(2ms));
    host_.start([this] { return tl::settled(root()).then([] {}); });
    for (int step = 0; step < 12; ++step) {
      disturb();
      loop_.run_for(1ms * below(12));
    }
    for (const std::unique_ptr<tl::Scope>& session : sessions_) {
      if (session) closing_.push_back(session->close());
    }
    loop_.run_until(tl::with_timeout(tl::all(closing_), 1min));
    destroying([this] { host_.crash(); });
    loop_.clear(feeding);
    loop_.run();
    check();
  }

 private:
  static constexpr std::size_t source_count = 3;

  /// The variables of one coroutine, to which its callees refer.
  struct Locals {
    Locals(Model& owner, Locals* parent) : model(owner), caller(parent) {
      ++model.frames_;
      if (caller != nullptr) ++caller->callees;
    }
    Locals(const Locals&) = delete;
    Locals& operator=(const Locals&) = delete;
    ~Locals() {
      if (callees != 0) model.complaints_ += "a caller ended before its callee; ";
      if (jobs != 0) model.complaints_ += "a caller ended under its job; ";
      if (caller != nullptr) --caller->callees;
      --model.frames_;
    }

    /// Running work is spared a destruction only together with callers that still wait for it.
    [[nodiscard]] bool is_awaited() const {
      return !(wait_is_over && wait_is_over()) && (caller == nullptr || caller->is_awaited());
    }

    Model& model;
    Locals* caller;
    /// For a `join` or a `next`, which a cancellation ends while the callee goes on.
    std::function<bool()> wait_is_over;
    int callees = 0;
    std::atomic<int> jobs = 0;
    std::array<int, source_count> last_seen{};
  };

  /// Only a destruction may lose a value, and only one that has been taken already.
  struct Value {
    Value(Model& owner, std::size_t from, int count) : model(owner), source(from), number(count) {}
    Value(const Value&) = delete;
    Value& operator=(const Value&) = delete;
    ~Value() {
      if (!seen && model.loop_.now() != model.last_destruction_ && !model.is_over_)
        model.complaints_ += "a value was lost; ";
    }

    Model& model;
    std::size_t source;
    int number;
    bool seen = false;
  };
  using Item = std::optional<std::shared_ptr<Value>>;

  std::uint64_t below(std::uint64_t bound) { return loop_.random().below(bound); }
  tl::Duration short_time() { return 500us * below(12); }

  void feed() {
    const std::size_t source = below(channels_.size());
    for (std::uint64_t count = below(3); count > 0 && channels_.at(source).size() < 8; --count) {
      const auto value = std::make_shared<Value>(*this, source, ++made_.at(source));
      require(channels_.at(source).try_send(value), "a channel with room refused a value");
    }
  }

  static tl::AsyncGenerator<std::shared_ptr<Value>> produce(Model& model) {
    while (true) {
      if (model.below(2) == 0) co_await tl::sleep_for(1ms);
      auto value = std::make_shared<Value>(model, 2, ++model.made_[2]);
      co_yield std::move(value);
    }
  }

  tl::Promise<Item> take() {
    const std::size_t source = below(source_count);
    return source == 2 ? generator_.next() : channels_.at(source).receive();
  }

  void see(Locals& locals, const Item& item) {
    if (!item) return;
    Value& value = **item;
    if (std::exchange(value.seen, true)) complaints_ += "a value arrived twice; ";
    if (std::exchange(locals.last_seen.at(value.source), value.number) >= value.number)
      complaints_ += "a value arrived out of order; ";
  }

  tl::Promise<Item> choose(int depth) {
    switch (depth == 0 ? 0 : below(6)) {
      case 1:
        return tl::race(choose(depth - 1), choose(depth - 1));
      case 2:
        return tl::any(choose(depth - 1), choose(depth - 1));
      case 3:
        return tl::with_timeout(choose(depth - 1), short_time());
      case 4:
        return tl::race(choose(depth - 1),
                        below(2) == 0 ? tl::Promise<Item>::resolve(Item())
                                      : tl::sleep_for(short_time()).then([] { return Item(); }));
      default:
        return take();
    }
  }

  tl::Promise<void> consume(Locals& caller) {
    Locals locals(*this, &caller);
    // It may lose several choices, and is awaited in the end.
    const tl::Promise<Item> named = take();
    bool named_is_open = true;
    for (std::uint64_t count = below(4); count > 0; --count) {
      auto chosen = named_is_open
                        ? tl::select(tl::settled(choose(3)), named, tl::sleep_for(short_time()))
                        : tl::select(tl::settled(choose(3)), take(), tl::sleep_for(short_time()));
      const auto event = co_await std::move(chosen);
      if (event.index() == 0) see(locals, std::get<0>(event).value.value_or(Item()));
      if (event.index() == 1) see(locals, std::get<1>(event));
      named_is_open = named_is_open && event.index() != 1;
    }
    if (named_is_open) see(locals, co_await named);
  }

  static tl::AsyncGenerator<int> relay(Model& model, Locals& caller, int depth) {
    Locals locals(model, &caller);
    for (int count = 0; count < 2; ++count) {
      co_await model.node(locals, depth);
      co_yield count;
    }
  }

  tl::Promise<void> job(Locals& locals, bool fails) {
    return io_.offload([&locals, fails] {
      ++locals.jobs;
      std::this_thread::yield();
      --locals.jobs;
      if (fails) throw std::runtime_error("planted");
    });
  }

  /// Every way of calling that promises to outlast the callee.
  tl::Promise<void> step(Locals& locals, int depth) {
    const auto one = [this, &locals, depth] { return node(locals, depth - 1); };
    const auto several = [this, one](tl::Scope& scope) {
      for (std::uint64_t count = below(4); count > 0; --count) scope.spawn(one);
      if (below(8) == 0) scope.cancel();
    };
    switch (below(depth == 0 ? 6 : 13)) {
      case 0:
        return tl::sleep_for(short_time());
      case 1:
        return tl::all(job(locals, below(3) == 0), job(locals, false)).then([] {});
      case 2:
        return tl::with_timeout([this] { return never_.promise; }, short_time());
      case 3:
        return below(4) == 0 ? tl::Promise<void>::reject(std::runtime_error("planted"))
                             : tl::yield();
      case 4:
      case 5:
        return consume(locals);
      case 6:
        return tl::with_timeout([one] { return tl::all(one(), one()).then([] {}); }, short_time());
      case 7:
        return tl::shield(one, short_time());
      case 8:
        return tl::with_scope(several, {.limit = 1 + below(3)});
      case 9:
        return tl::all_settled(one(), one()).then([] {});
      case 10:
        return in_own_scope(locals, depth - 1);
      case 11:
        return from_generator(locals, depth - 1);
      default:
        return one().finally([] { return tl::shield([] { return tl::sleep_for(1ms); }, 1s); });
    }
  }

  tl::Promise<void> in_own_scope(Locals& caller, int depth) {
    Locals locals(*this, &caller);
    tl::Scope scope({.fail_fast = true});
    const auto before_its_end = on_destruction([this] { last_destruction_ = loop_.now(); });
    for (int count = 0; count < 2; ++count) scope.spawn([&] { return node(locals, depth); });
    const tl::Promise<void> joined = scope.join();
    locals.wait_is_over = [&joined] { return joined.settled(); };
    co_await joined;
  }

  tl::Promise<void> from_generator(Locals& caller, int depth) {
    Locals locals(*this, &caller);
    const tl::AsyncGenerator<int> generator = relay(*this, locals, depth);
    const auto before_its_end = on_destruction([this] { last_destruction_ = loop_.now(); });
    for (bool more = true; more && below(4) != 0;) {
      const tl::Promise<std::optional<int>> next = generator.next();
      locals.wait_is_over = [&next] { return next.settled(); };
      more = (co_await next).has_value();
      locals.wait_is_over = nullptr;
    }
  }

  tl::Promise<void> node(Locals& caller, int depth) {
    Locals locals(*this, &caller);
    for (std::uint64_t count = 1 + below(2); count > 0; --count) {
      const bool swallows_errors = below(3) == 0;
      try {
        co_await step(locals, depth);
      } catch (const std::runtime_error&) {
        if (!swallows_errors) throw;
      }
      if (below(40) == 0 && locals.is_awaited()) end_a_session();
      ++locals.caller->last_seen[0];  // Under AddressSanitizer, this shows that the caller lives.
    }
  }

  tl::Promise<void> root() {
    Locals locals(*this, nullptr);
    co_await node(locals, 4);
  }

  template <class F>
  void destroying(const F& action) {
    last_destruction_ = loop_.now();
    action();
  }

  void end_a_session() {
    if (closing_.empty())
      destroying([this] { std::exchange(sessions_.at(below(sessions_.size())), nullptr); });
  }

  void disturb() {
    std::unique_ptr<tl::Scope>& session = sessions_.at(below(sessions_.size()));
    const std::uint64_t choice = below(8);
    if (choice == 0) return destroying([this] { host_.restart(); });
    if (choice == 1) return end_a_session();
    if (choice == 2 && session) return session->cancel();
    if (!session) session = std::make_unique<tl::Scope>();
    session->spawn([this] { return tl::settled(root()); });
  }

  void check() {
    require(complaints_.empty(), complaints_);
    require(frames_ == 0,
            std::to_string(frames_) + " coroutines are left: " + to_string(loop_.waiters()));
    is_over_ = true;
    for (std::size_t source = 0; source < channels_.size(); ++source) {
      for (auto left = static_cast<int>(channels_.at(source).size()); left > 0; --left) {
        const Item item = loop_.run_until(channels_.at(source).receive());
        require(!item.value()->seen && item.value()->number == made_.at(source) - left + 1,
                "a channel holds the wrong values");
      }
    }
  }

  tl::Loop& loop_;
  std::string complaints_;
  int frames_ = 0;
  bool is_over_ = false;
  tl::TimePoint last_destruction_ = tl::TimePoint::max();
  std::array<int, source_count> made_{};
  const std::array<tl::Channel<std::shared_ptr<Value>>, 2> channels_{
      tl::Channel<std::shared_ptr<Value>>(8), tl::Channel<std::shared_ptr<Value>>(8)};
  const tl::AsyncGenerator<std::shared_ptr<Value>> generator_ = produce(*this);
  const tl::Deferred<void> never_ = tl::with_resolvers();
  tl::Io io_{loop_};
  tl::SimulatedNetwork network_{io_};
  tl::Host& host_ = network_.add_host("host");
  std::array<std::unique_ptr<tl::Scope>, 3> sessions_;
  std::vector<tl::Promise<void>> closing_;
};

class OwnershipModel : public testing::TestWithParam<tl::Profile> {};
INSTANTIATE_TEST_SUITE_P(, OwnershipModel, testing::ValuesIn(all_profiles), profile_name);

TEST_P(OwnershipModel, HoldsOnRandomTrees) {
  tl::for_each_seed(
      {.count = sanitized ? 300 : 3000, .loop = {.profile = GetParam()}}, [](tl::Loop& loop) {
        // Work that fails beside a destruction may be reported. A cancellation never is.
        loop.on_unhandled_rejection([](const std::exception_ptr& reason) {
          require(tl::Settled<void>{{}, reason}.error() != std::errc::operation_canceled,
                  "unhandled: " + message_of(reason));
        });
        Model(loop).run();
      });
}

}  // namespace
