#include "tickloop/detail/cancellation.hpp"

#include <optional>

#include "inbox/post_persistently.hpp"
#include "loop/engine.hpp"
#include "tickloop/detail/descriptor.hpp"

namespace tickloop::detail {
namespace {

/// Listens to a token until its promise has settled.
class TokenWatch final : public Job, public OnLoopHeap {
 public:
  TokenWatch(State& wait, std::string what, std::function<void()> undo, Site origin)
      : Job(origin), wait_(&wait), what_(std::move(what)), undo_(std::move(undo)) {}
  ~TokenWatch() {
    callback_.reset();  // Waits for a call that is under way on another thread.
    *self_ = nullptr;
  }

  void listen(const std::stop_token& token) noexcept { callback_.emplace(token, OnStop{this}); }

  [[nodiscard]] const char* describe() const noexcept override { return nullptr; }
  void run() override { delete this; }
  void drop() noexcept override { delete this; }

 private:
  struct OnStop {
    TokenWatch* watch;
    void operator()() const noexcept { watch->on_stop(); }
  };

  void on_stop() noexcept {
    if (current_loop == &engine_) {
      cancel();
      return;
    }
    const auto task = [self = self_] {
      if (*self != nullptr) (*self)->cancel();
    };
    post_persistently(engine_.mailbox->posts, task, site);
  }

  void cancel() noexcept {
    if (!wait_->pending()) return;
    wait_->reject(cancellation_of([this] { return what_; }));
    undo_();
  }

  Engine& engine_ = Engine::current();
  Handle<State> wait_;
  std::string what_;
  std::function<void()> undo_;
  /// Lets a task from another thread find out that this is gone.
  std::shared_ptr<TokenWatch*> self_ = std::make_shared<TokenWatch*>(this);
  std::optional<std::stop_callback<OnStop>> callback_;
};

}  // namespace

void watch_token(const std::stop_token& token, State& wait, std::string what,
                 std::function<void()> undo, Site site) {
  auto* watch = new TokenWatch(wait, std::move(what), std::move(undo), site);
  wait.observe(*watch);
  watch->listen(token);
}

}  // namespace tickloop::detail
