// The host's functions that put a callback in one of the loop's queues.
#include <map>

#include "host.hpp"

namespace script {
namespace {

using Arguments = Engine::Arguments;

/// A script that keeps asking at one simulated instant is waiting for the clock to move, so this
/// moves it.
class Patience {
 public:
  explicit Patience(tl::Duration step) : step_(step) {}

  void use(tl::Loop& loop) {
    constexpr int most_uses = 1000;
    if (loop.options().clock != tl::Clock::simulated) return;
    uses_ = loop.now() == last_ ? std::min(uses_ + 1, most_uses) : 0;
    if (uses_ == most_uses) loop.advance(step_);
    last_ = loop.now();
  }

 private:
  tl::Duration step_;
  tl::TimePoint last_;
  int uses_ = 0;
};

/// `queue` is given the callback and its site, and gives what the script gets.
template <class F>
void define_queue(Host& host, const char* name, const Story::Item& item, F queue) {
  host.define(name, [&host, item, queue, patience = Patience(std::chrono::microseconds(1))](
                        const Arguments& arguments) mutable {
    if (item.queue != "microtasks" && item.queue != "ticks") patience.use(host.loop);
    const tl::Site site = Engine::caller();
    return queue(host.callback(arguments[0], item, site), site, arguments);
  });
}

void add_plain_queues(Host& host) {
  tl::Loop& loop = host.loop;
  const bool is_browser = loop.options().profile == tl::Profile::browser;
  define_queue(host, "queueMicrotask", {"microtasks", "queueMicrotask"},
               [&](Callback callback, tl::Site site, const Arguments&) {
                 return loop.queue_microtask(std::move(callback), site), Value();
               });
  define_queue(host, "nextTick", {"ticks", "process.nextTick"},
               [&](Callback callback, tl::Site site, const Arguments&) {
                 return loop.next_tick(std::move(callback), site), Value();
               });
  define_queue(host, "post", {"tasks", "message"},
               [&](Callback callback, tl::Site site, const Arguments&) {
                 return loop.post(std::move(callback), site), Value();
               });
  define_queue(host, "setImmediate", {is_browser ? "tasks" : "immediates", "setImmediate"},
               [&](Callback callback, tl::Site site, const Arguments&) {
                 return Value(loop.set_immediate(std::move(callback), site).number());
               });
  define_queue(host, "requestFrame", {"frames", "requestAnimationFrame"},
               [&, origin = loop.now()](const Callback& callback, tl::Site site, const Arguments&) {
                 const auto run = [=](tl::TimePoint time) {
                   callback({tl::Milliseconds(time - origin).count()});
                 };
                 return Value(loop.request_animation_frame(run, site).number());
               });
  define_queue(host, "requestIdle", {"idle", "requestIdleCallback"},
               [&](const Callback& callback, tl::Site site, const Arguments& arguments) {
                 const auto run = [=](tl::IdleDeadline deadline) {
                   callback({tl::Milliseconds(deadline.time_remaining()).count(),
                             Value::boolean(deadline.did_timeout)});
                 };
                 return Value(loop.request_idle_callback(
                                      run, {tl::Milliseconds(arguments[1].number())}, site)
                                  .number());
               });
}

void add_timers(Host& host) {
  tl::Loop& loop = host.loop;
  // So that a story can move a timer that is refreshed.
  const auto shown = std::make_shared<std::map<double, std::weak_ptr<Story::Waiting>>>();
  host.define("setTimer", [&, shown](const Arguments& arguments) {
    const tl::Milliseconds delay(arguments[1].number());
    const bool repeats = arguments[2].truthy();
    const bool has_delay = delay.count() >= 1 && delay.count() < 0x1p31;
    const bool is_task = !has_delay && loop.options().profile == tl::Profile::browser;
    const tl::Site site = Engine::caller();
    Story::Item item{is_task ? "tasks" : "timers", repeats ? "setInterval" : "setTimeout"};
    if (!is_task) item.delay_ms = has_delay ? delay.count() : 1;
    const Callback callback = host.callback(arguments[0], std::move(item), site);
    const auto run_and_repeat = [callback] {
      if (callback.waiting) callback.waiting->begin(), callback.waiting->repeat();
      callback.function();
    };
    const double id = (repeats ? loop.set_interval(run_and_repeat, delay, site)
                               : loop.set_timeout(callback, delay, site))
                          .number();
    if (callback.waiting) (*shown)[id] = callback.waiting;
    return Value(id);
  });
  host.define("refresh", [&, shown](const Arguments& id) {
    if (const auto found = shown->find(id[0].number());
        found != shown->end() && !found->second.expired())
      found->second.lock()->repeat();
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

void add_scheduler(Host& host) {
  host.define("postTask", [&, patience = Patience(std::chrono::microseconds(1))](
                              const Arguments& arguments) mutable {
    patience.use(host.loop);
    const auto& [run, settle, name, delay, unused] = arguments;
    const std::map<std::string, tl::Priority> priorities{
        {"user-blocking", tl::Priority::user_blocking},
        {"user-visible", tl::Priority::user_visible},
        {"background", tl::Priority::background}};
    const tl::TaskOptions options{priorities.at(name.text()), tl::Milliseconds(delay.number())};
    const tl::Site site = Engine::caller();
    Story::Item item{options.priority == tl::Priority::user_visible ? "tasks" : name.text(),
                     "scheduler.postTask"};
    if (delay.number() > 0) item = {"timers", item.label, 0, delay.number()};
    tl::post_task(host.callback(run, std::move(item), site), options, {}, site)
        .then(Callback{settle}, site);
    return Value();
  });
  define_queue(host, "yield", {"yields", "scheduler.yield"},
               [](Callback resume, tl::Site site, const Arguments&) {
                 return tl::scheduler_yield(std::stop_token(), site).then(std::move(resume), site),
                        Value();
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
  add_plain_queues(host);
  add_timers(host);
  add_scheduler(host);
  add_clock(host);
}

}  // namespace script
