// The host's functions that put a callback in one of the loop's queues.
#include "host.hpp"

namespace script {
namespace {

/// A script that keeps asking at one simulated instant is waiting for the clock to move, so this
/// moves it, in steps that grow to a millisecond.
class Patience {
 public:
  explicit Patience(tl::Duration step) : step_(step) {}

  void use(tl::Loop& loop) {
    constexpr int most_uses = 1000;
    if (loop.options().clock != tl::Clock::simulated) return;
    uses_ = loop.now() == last_ ? std::min(uses_ + 1, most_uses) : 0;
    if (uses_ == 0) began_ = loop.now();
    if (uses_ == most_uses)
      loop.advance(
          std::clamp<tl::Duration>((last_ - began_) / 100, step_, std::chrono::milliseconds(1)));
    last_ = loop.now();
  }

 private:
  tl::Duration step_;
  tl::TimePoint began_;
  tl::TimePoint last_;
  int uses_ = 0;
};

/// A script's function, and its argument if it has one.
struct Callback {
  void operator()() const { function({argument}); }

  Value function;
  Value argument;
};

tl::Priority priority_in(const Value& number) { return static_cast<tl::Priority>(number.number()); }

void add_checkpoint_queues(Host& host) {
  tl::Loop& loop = host.loop;
  host.define("queueMicrotask", [&](const Arguments& arguments) {
    return loop.queue_microtask(Engine::Job{arguments[0], arguments[1]}, Engine::caller()), Value();
  });
  host.define("nextTick", [&](const Arguments& arguments) {
    return loop.next_tick(Engine::Job{arguments[0], {}}, Engine::caller()), Value();
  });
  host.define("makeContext", [](const Arguments& state) { return Engine::make_context(state[0]); });
  host.define("enterContext",
              [](const Arguments& context) { return Engine::enter_context(context[0]); });
  host.define("contextState", [](const Arguments&) { return Engine::state_of_context(); });
}

/// The script passes a function, its argument, and up to two settings. `queue` returns an id.
template <class F>
void define_queue(Host& host, const char* name, F queue) {
  host.define(name, [&host, queue, patience = Patience(std::chrono::microseconds(1))](
                        const Arguments& arguments) mutable {
    patience.use(host.loop);
    return Value(
        queue(Callback{arguments[0], arguments[1]}, arguments[2], arguments[3], Engine::caller())
            .number());
  });
}

void add_task_queues(Host& host) {
  tl::Loop& loop = host.loop;
  define_queue(
      host, "post", [&](Callback callback, const Value& priority, const Value&, tl::Site site) {
        loop.post(std::move(callback),
                  priority.is_undefined() ? tl::Priority::user_visible : priority_in(priority),
                  site);
        return tl::CallbackId();
      });
  define_queue(host, "postInput",
               [&](Callback callback, const Value&, const Value&, tl::Site site) {
                 return loop.post_input(std::move(callback), site), tl::CallbackId();
               });
  define_queue(host, "queueClose",
               [&](Callback callback, const Value&, const Value&, tl::Site site) {
                 return loop.queue_close(std::move(callback), site), tl::CallbackId();
               });
  define_queue(
      host, "yield", [](Callback callback, const Value& priority, const Value&, tl::Site site) {
        tl::scheduler_yield(priority_in(priority), {}, site).then(std::move(callback), site);
        return tl::CallbackId();
      });
  define_queue(host, "setImmediate",
               [&](Callback callback, const Value&, const Value&, tl::Site site) {
                 return loop.set_immediate(std::move(callback), site);
               });
  define_queue(
      host, "requestFrame",
      [&, origin = loop.now()](Callback callback, const Value&, const Value&, tl::Site site) {
        const auto run = [origin, own = std::move(callback)](tl::TimePoint time) {
          own.function({own.argument, tl::Milliseconds(time - origin).count()});
        };
        return loop.request_animation_frame(run, site);
      });
  define_queue(host, "requestIdle",
               [&](Callback callback, const Value& timeout, const Value&, tl::Site site) {
                 const auto run = [own = std::move(callback)](tl::IdleDeadline deadline) {
                   own.function({own.argument, tl::Milliseconds(deadline.time_remaining()).count(),
                                 Value::boolean(deadline.did_timeout)});
                 };
                 return loop.request_idle_callback(run, {tl::Milliseconds(timeout.number())}, site);
               });
}

void add_timers(Host& host) {
  tl::Loop& loop = host.loop;
  host.define("setTimer", [&](const Arguments& arguments) {
    const auto& [function, argument, length, repeats, unused] = arguments;
    const tl::Milliseconds delay(length.number());
    const tl::Site site = Engine::caller();
    return Value((repeats.truthy() ? loop.set_interval(Callback{function, argument}, delay, site)
                                   : loop.set_timeout(Callback{function, argument}, delay, site))
                     .number());
  });
  define_queue(host, "after",
               [&](Callback callback, const Value& delay, const Value&, tl::Site site) {
                 return loop.after(tl::Milliseconds(delay.number()), std::move(callback), site);
               });
  host.define("refresh", [&](const Arguments& id) {
    return Value::boolean(loop.refresh(loop.id_of(id[0].number())));
  });
  host.define("clear", [&](const Arguments& id) {
    return Value::boolean(loop.clear(loop.id_of(id[0].number())));
  });
  host.define("setReferenced", [&](const Arguments& arguments) {
    const tl::CallbackId id = loop.id_of(arguments[0].number());
    return arguments[1].truthy() ? loop.ref(id) : loop.unref(id), Value();
  });
}

void add_clock(Host& host) {
  tl::Loop& loop = host.loop;
  const bool is_simulated = loop.options().clock == tl::Clock::simulated;
  host.define("isSimulated", [=](const Arguments&) { return Value::boolean(is_simulated); });
  host.define("now", [&, origin = loop.now(), patience = Patience(std::chrono::microseconds(10))](
                         const Arguments&) mutable {
    patience.use(loop);
    return Value(tl::Milliseconds(loop.now() - origin).count());
  });
}

}  // namespace

void add_scheduling(Host& host) {
  add_checkpoint_queues(host);
  add_task_queues(host);
  add_timers(host);
  add_clock(host);
}

}  // namespace script
