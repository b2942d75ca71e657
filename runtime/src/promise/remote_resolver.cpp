#include "tickloop/remote_resolver.hpp"

#include <future>

#include "inbox/post_persistently.hpp"
#include "loop/engine.hpp"

namespace tickloop::detail {

namespace {

class BrokenPromise final : public std::future_error {
 public:
  explicit BrokenPromise(Site site)
      : future_error(std::future_errc::broken_promise),
        message_("the RemoteResolver made at " + to_string(site) +
                 " was dropped unused: " + code().message()) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  /// Unlike a string, it can be copied without throwing.
  std::runtime_error message_;
};

}  // namespace

void Anchor::moor(std::shared_ptr<Anchor> self, Site site) {
  Engine& engine = Engine::current();
  attach(engine, site, true);
  mailbox_ = engine.mailbox;
  self_ = std::move(self);
}

void Anchor::post(TaskInit task) const {
  mailbox_->posts.post_out_of_line(task, site(), Admission::ignore_close);
}

void Anchor::abandon(std::shared_ptr<Anchor> self) const noexcept {
  auto reject = [self = std::move(self)] {
    const OnExit let_go([&] { self->end_with_loop(); });
    if (State* state = self->promise.get(); state != nullptr && state->seen())
      state->reject(std::make_exception_ptr(BrokenPromise(self->site())));
  };
  post_persistently(mailbox_->posts, std::move(reject), site());
}

void Anchor::end_with_loop() noexcept {
  const std::shared_ptr<Anchor> keep = std::move(self_);
  detach();
  promise.reset();
}

}  // namespace tickloop::detail
