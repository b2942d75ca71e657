#include "tickloop/remote_resolver.hpp"

#include "inbox/post_persistently.hpp"
#include "loop/engine.hpp"

namespace tickloop::detail {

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
  post_persistently(mailbox_->posts, [self = std::move(self)] { self->end_with_loop(); }, site());
}

void Anchor::end_with_loop() noexcept {
  const std::shared_ptr<Anchor> keep = std::move(self_);
  detach();
  promise.reset();
}

}  // namespace tickloop::detail
