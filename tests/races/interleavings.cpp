// Runs the inbox's real code under the seeded scheduler: order, sleep and wake, waiting for room,
// stopping and closing. Usage: PROGRAM SEEDS
#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "inbox/inbox.hpp"
#include "inbox/mailbox.hpp"
#include "races/scheduler.hpp"

namespace {

namespace tl = tickloop;
using tl::detail::Admission;

void check(bool holds, const char* what) {
  if (!holds) scheduler::fail(what);
}

struct Post {
  int began = 0;
  /// 0 until the call has returned.
  int ended = 0;
  bool accepted = false;
  int runs = 0;
  int alive = 0;
};

class World {
 public:
  World(std::size_t capacity, std::size_t posts_each)
      : mailbox_(std::make_shared<tl::detail::Mailbox>(capacity)),
        capacity_(capacity),
        each_(posts_each),
        posts_(3 * posts_each) {}

  void produce(std::size_t producer) {
    for (std::size_t index = producer * each_; index < (producer + 1) * each_; ++index) {
      Post& post = posts_.at(index);
      post.began = ++time_;
      post.alive = 1;
      auto task = [this, &post, witness = std::shared_ptr<void>(nullptr, [&post](void*) {
                                  --post.alive;
                                })] { run(post); };
      const auto result =
          mailbox_->posts.post(tl::detail::TaskInit(std::move(task)), {}, Admission::wait_if_full);
      post.accepted = result == tl::PostResult::accepted;
      post.ended = ++time_;
      // As if another thread took over, so that queues change hands.
      if (index % 5 == 4) tl::detail::retire_queues();
    }
    // Here, and not at the thread's end, where the scheduler no longer holds it.
    tl::detail::retire_queues();
  }

  void consume_until(const std::function<bool()>& done) {
    tl::detail::Inbox& inbox = mailbox_->posts;
    for (int empty_looks = 0; !done();) {
      if (inbox.has_task()) {
        check(inbox.backlog() <= capacity_, "the capacity was exceeded");
        inbox.take().run();
      } else {
        check(++empty_looks < 100'000, "a task was lost");
        mailbox_->parker.park([&] { return inbox.has_task(); }, [] { return tl::detail::never; });
      }
    }
  }

  void consume(int count) {
    consume_until([&] { return ran_ == count; });
  }

  void close_and_drain() {
    mailbox_->posts.close();
    consume_until([&] { return mailbox_->posts.backlog() == 0; });
  }

  tl::detail::Inbox& inbox() { return mailbox_->posts; }

  void check_end() const {
    for (const Post& post : posts_) {
      check(post.runs == (post.accepted ? 1 : 0), "an accepted task did not run exactly once");
      check(post.alive == 0, "a task was not destroyed");
    }
  }

  [[nodiscard]] int total() const { return static_cast<int>(posts_.size()); }

 private:
  void run(Post& post) {
    ++ran_;
    ++post.runs;
    const auto overtaken = [&](const Post& other) {
      return other.accepted && other.ended != 0 && other.ended < post.began && other.runs == 0;
    };
    check(std::ranges::none_of(posts_, overtaken),
          "a task ran before one whose post happened before its own");
  }

  std::shared_ptr<tl::detail::Mailbox> mailbox_;
  std::size_t capacity_;
  std::size_t each_;
  std::vector<Post> posts_;
  int time_ = 0;
  int ran_ = 0;
};

void explore(std::uint64_t seed) {
  // A capacity below 16 wakes producers after every task. One of 16 does not, and is just filled.
  World world = seed % 3 == 0   ? World(1 + seed / 3 % 3, 3)
                : seed % 3 == 1 ? World(16, 6)
                                : World(100, 3 + seed / 3 % 3);
  const auto loop = [&] {
    if (seed % 4 != 0) return world.consume(world.total());
    world.consume(static_cast<int>(seed / 4) % world.total());
    seed % 8 == 0 ? world.inbox().set_stopped(true) : void();
    world.close_and_drain();
  };
  scheduler::run(seed, {loop, [&] { world.produce(0); }, [&] { world.produce(1); },
                        [&] { world.produce(2); }});
  world.check_end();
}

}  // namespace

// What the inbox needs of the rest of the library.
namespace tickloop::detail {
constinit thread_local bool woke_a_thread = false;
void release_pages(void*, std::size_t) noexcept {}
bool thread_may_wait() noexcept { return true; }
}  // namespace tickloop::detail

int main(int argc, char** argv) {
  const std::uint64_t seeds = argc > 1 ? std::stoul(argv[1]) : 1000;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) explore(seed);
  std::printf("%lu interleavings passed\n", seeds);
}
