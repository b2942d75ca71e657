#include "files/job_order.hpp"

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

void JobOrder::Place::enter(std::shared_ptr<JobOrder> order) noexcept {
  order_ = std::move(order);
  number_ = ++order_->entries_;
  job_.add_prerequisite();
  order_->waiting_.push_back(*this);
  order_->admit();
}

void JobOrder::Place::leave() noexcept {
  const std::shared_ptr<JobOrder> order = std::move(order_);
  if (!order) return;
  if (linked()) {
    unlink();
  } else if (exclusive_) {
    order->writing_ = order->readers_may_pass_ = false;
  } else {
    --order->readers_;
  }
  order->admit();
}

std::shared_ptr<void> JobOrder::Place::keep_writers_waiting() {
  auto successor = std::make_shared<Place>(job_, true);
  successor->order_ = std::move(order_);
  successor->order_->readers_may_pass_ = true;
  successor->order_->admit();
  return successor;
}

void JobOrder::admit() noexcept {
  while (!waiting_.empty()) {
    const bool exclusive = waiting_.front().exclusive_;
    if (exclusive ? writing_ || readers_ != 0 : writing_ && !readers_may_pass_) return;
    if (exclusive) {
      writing_ = true;
    } else {
      ++readers_;
    }
    waiting_.pop_front().job_.remove_prerequisite();
  }
}

std::shared_ptr<JobOrder> PathOrders::of(const std::filesystem::path& path) {
  constexpr std::size_t fewest_to_sweep = 64;
  if (orders_.size() > 2 * size_after_sweep_ + fewest_to_sweep) {
    std::erase_if(orders_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = orders_.size();
  }
  std::weak_ptr<JobOrder>& known = orders_[key_of(path)];
  std::shared_ptr<JobOrder> order = known.lock();
  if (!order) known = order = std::make_shared<JobOrder>();
  return order;
}

}  // namespace tickloop::detail
