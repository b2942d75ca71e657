#include "files/turnstile.hpp"

namespace tickloop::detail {
namespace {

/// `room` holds the result if that differs from `path`.
const std::string& key_of(const std::string& path, std::string& room) {
  if (path.starts_with('/') && path.find("//") == std::string::npos &&
      path.find("/.") == std::string::npos && !path.ends_with('/'))
    return path;  // NOLINT(bugprone-return-const-ref-from-parameter): it outlives the key
  return room = (std::filesystem::path(path) / "").lexically_normal().parent_path().native();
}

}  // namespace

void Turnstile::Entry::enter(std::shared_ptr<Turnstile> turnstile, Gated& job) noexcept {
  turnstile_ = std::move(turnstile);
  job_ = &job;
  number_ = ++turnstile_->entries_;
  if (use_ >= Use::change) turnstile_->last_change_ = number_;
  job.add_prerequisite();
  turnstile_->waiting_.push_back(*this);
  turnstile_->admit();
}

void Turnstile::Entry::leave() noexcept {
  const std::shared_ptr<Turnstile> turnstile = std::move(turnstile_);
  if (!turnstile) return try_unlink();
  if (!linked()) {
    --(use_ == Use::long_read ? turnstile->long_reads_ : turnstile->inside_);
    if (use_ >= Use::change) turnstile->is_taken_whole_ = false;
  }
  try_unlink();
  turnstile->admit();
}

void Turnstile::Entry::let_readers_pass() noexcept {
  if (std::exchange(use_, Use::read) == Use::read) return;
  turnstile_->is_taken_whole_ = false;
  turnstile_->admit();
}

std::shared_ptr<Turnstile::Entry> Turnstile::Entry::hand_on() {
  auto successor = std::make_shared<Entry>(use_);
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

void PathOrders::enter(Turnstile::Entry& place, Gated& job, const std::string& path) {
  std::string room;
  const auto known = orders_.empty() ? orders_.end() : orders_.find(key_of(path, room));
  if (place.use_ != Use::read || (known != orders_.end() && !known->second.expired()))
    return place.enter(place.use_ == Use::read ? known->second.lock() : of(path), job);
  place.path_ = &path;
  unlisted_.push_back(place);
}

std::shared_ptr<Turnstile> PathOrders::of(const std::string& path) {
  for (; !unlisted_.empty(); unlisted_.pop_front()) {
    Turnstile::Entry& read = unlisted_.front();
    read.turnstile_ = find_or_add(*read.path_);
    ++read.turnstile_->inside_;
  }
  return find_or_add(path);
}

std::shared_ptr<Turnstile> PathOrders::find_or_add(const std::string& path) {
  constexpr std::size_t fewest_to_sweep = 64;
  if (orders_.size() > 2 * size_after_sweep_ + fewest_to_sweep) {
    std::erase_if(orders_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = orders_.size();
  }
  std::string room;
  std::weak_ptr<Turnstile>& known = orders_[key_of(path, room)];
  std::shared_ptr<Turnstile> order = known.lock();
  if (!order) known = order = std::make_shared<Turnstile>();
  return order;
}

}  // namespace tickloop::detail
