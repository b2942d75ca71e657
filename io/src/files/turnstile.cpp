#include "files/turnstile.hpp"

namespace tickloop::detail {
namespace {

std::string key_of(const std::filesystem::path& path) {
  const std::string& text = path.native();
  if (text.starts_with('/') && text.find("//") == std::string::npos &&
      text.find("/.") == std::string::npos && !text.ends_with('/'))
    return text;
  return (path / "").lexically_normal().parent_path().native();
}

}  // namespace

void Turnstile::Place::enter(std::shared_ptr<Turnstile> turnstile, Gated& job) noexcept {
  turnstile_ = std::move(turnstile);
  job_ = &job;
  number_ = ++turnstile_->entries_;
  if (use_ >= Use::change) turnstile_->last_change_ = number_;
  job.add_prerequisite();
  turnstile_->waiting_.push_back(*this);
  turnstile_->admit();
}

void Turnstile::Place::leave() noexcept {
  const std::shared_ptr<Turnstile> turnstile = std::move(turnstile_);
  if (!turnstile) return;
  if (!linked()) {
    --(use_ == Use::long_read ? turnstile->long_reads_ : turnstile->inside_);
    if (use_ >= Use::change) turnstile->is_taken_whole_ = false;
  }
  try_unlink();
  turnstile->admit();
}

void Turnstile::Place::let_readers_pass() noexcept {
  if (std::exchange(use_, Use::read) == Use::read) return;
  turnstile_->is_taken_whole_ = false;
  turnstile_->admit();
}

std::shared_ptr<Turnstile::Place> Turnstile::Place::hand_on() {
  auto successor = std::make_shared<Place>(use_);
  successor->turnstile_ = std::move(turnstile_);
  return successor;
}

void Turnstile::admit() noexcept {
  while (!waiting_.empty()) {
    const Use use = waiting_.front().use_;
    if (is_taken_whole_ || inside_ >= (use >= Use::change ? 1 : limit_) ||
        (use == Use::overwrite && long_reads_ != 0))
      return;
    ++(use == Use::long_read ? long_reads_ : inside_);
    is_taken_whole_ = use >= Use::change;
    waiting_.pop_front().job_->remove_prerequisite();
  }
  on_nobody_waiting();
}

std::shared_ptr<Turnstile> PathOrders::of(const std::filesystem::path& path) {
  constexpr std::size_t fewest_to_sweep = 64;
  if (orders_.size() > 2 * size_after_sweep_ + fewest_to_sweep) {
    std::erase_if(orders_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = orders_.size();
  }
  std::weak_ptr<Turnstile>& known = orders_[key_of(path)];
  std::shared_ptr<Turnstile> order = known.lock();
  if (!order) known = order = std::make_shared<Turnstile>();
  return order;
}

}  // namespace tickloop::detail
