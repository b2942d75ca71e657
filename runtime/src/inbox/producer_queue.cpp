#include "inbox/producer_queue.hpp"

#include <unistd.h>

#include <algorithm>

namespace tickloop::detail {

ProducerQueue::ProducerQueue() : write_segment_(new Segment), read_segment_(write_segment_) {}

ProducerQueue::~ProducerQueue() {
  delete previous_segment_;
  delete upcoming_;
  while (read_segment_ != nullptr) delete std::exchange(read_segment_, read_segment_->next);
  while (const Segment* spare = spares_.pop()) delete spare;
}

void ProducerQueue::take_over() noexcept { thread.store(gettid(), std::memory_order_relaxed); }

void ProducerQueue::reserve(std::size_t tasks) {
  // The reader may keep two arrays that it has all but finished.
  const std::size_t wanted = tasks / segment_size + 3;
  for (std::size_t have = reserved_arrays_.load(std::memory_order_relaxed); have < wanted; ++have) {
    // Zeroed, so that its pages are there before they are needed.
    auto* segment = new Segment();
    reserved_arrays_.store(have + 1, std::memory_order_relaxed);
    spares_.push(*segment);
  }
}

bool ProducerQueue::extend(bool only_reserved) {
  Segment* segment = upcoming_ != nullptr ? std::exchange(upcoming_, nullptr) : spares_.pop();
  if (segment == nullptr && only_reserved && reserved_arrays_.load(std::memory_order_relaxed) != 0)
    return false;
  if (segment == nullptr) segment = new Segment;
  segment->next = nullptr;
  // The consumer follows this link only for a task that is published after it.
  write_segment_->next = segment;
  write_segment_ = segment;
  write_end_ += segment_size;
  return true;
}

std::size_t ProducerQueue::prepare_run() noexcept {
  const std::size_t left = write_end_ - written_;
  segment_ahead_ = write_segment_;
  if (left > distance) return left - distance;
  if (upcoming_ == nullptr) upcoming_ = spares_.pop();
  if (upcoming_ != nullptr) segment_ahead_ = upcoming_;
  return left;
}

void ProducerQueue::advance() noexcept {
  if (previous_segment_ != nullptr) spares_.push(*previous_segment_);
  previous_segment_ = std::exchange(read_segment_, read_segment_->next);
  read_end_ += segment_size;
}

std::size_t ProducerQueue::prepare_streak(std::uint64_t ticket_snapshot) noexcept {
  const std::size_t index = read_ % segment_size;
  const std::size_t more = std::min(distance - read_ % distance, visible_ - read_) - 1;
  to_read_soon_ = &read_segment_->tasks[index];
  // A line that is not yet published would be taken from under the producer.
  if (read_ + distance + more < visible_) {
    const Segment& segment =
        index + distance < segment_size ? *read_segment_ : *read_segment_->next;
    const std::size_t ahead = (index + distance) % segment_size;
    to_read_soon_ = &segment.tasks[ahead];
    prefetch_for_read(&segment.tickets[ahead]);
    prefetch_for_read(&segment.tickets[ahead + more]);
  }
  const std::uint64_t last = read_segment_->tickets[index + more];
  return last == front_ticket_ + more && last < ticket_snapshot ? more : 0;
}

void ProducerQueue::trim(std::size_t keep_bytes) noexcept {
  const auto reserved = [&] {
    return keep_bytes != 0 && reserved_arrays_.load(std::memory_order_relaxed) != 0;
  };
  while (!reserved() && spares_.size() * sizeof(Segment) > keep_bytes) {
    Segment* spare = spares_.pop();
    if (spare == nullptr) return;
    release_pages(spare, sizeof(Segment));
    delete spare;
  }
}

}  // namespace tickloop::detail
