// One thread's tasks for one inbox: a chain of arrays with one writer and one reader.
#pragma once

#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/atomics.hpp"
#include "base/cpu.hpp"
#include "base/spinning.hpp"
#include "inbox/shared_stack.hpp"
#include "tickloop/detail/base/list.hpp"
#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

class ProducerQueue : public Link {
 public:
  /// The loop stops looking at a queue that stays empty, so that idle threads cost it nothing.
  enum class Attention : std::uint8_t { watched, fading, unwatched };

  ProducerQueue() : write_segment_(new Segment), read_segment_(write_segment_) {}
  ~ProducerQueue() {
    delete previous_segment_;
    delete upcoming_;
    while (read_segment_ != nullptr) delete std::exchange(read_segment_, read_segment_->next);
    while (const Segment* spare = spares_.pop()) delete spare;
  }

  // Producer.

  /// Adds spare arrays for `tasks`, which are then never trimmed.
  void reserve(std::size_t tasks) {
    // The reader may keep two arrays that it has all but finished.
    const std::size_t wanted = tasks / segment_size + 3;
    for (std::size_t have = reserved_arrays_.load(std::memory_order_relaxed); have < wanted;
         ++have) {
      // Zeroed, so that its pages are there before they are needed.
      auto* segment = new Segment();
      reserved_arrays_.store(have + 1, std::memory_order_relaxed);
      spares_.push(*segment);
    }
  }

  bool at_array_end() const noexcept { return written_ == write_end_; }
  /// Goes on to another array. False if there is none, room was reserved, and `only_reserved`.
  bool extend(bool only_reserved) {
    Segment* segment = upcoming_ != nullptr ? std::exchange(upcoming_, nullptr) : spares_.pop();
    if (segment == nullptr && only_reserved &&
        reserved_arrays_.load(std::memory_order_relaxed) != 0)
      return false;
    if (segment == nullptr) segment = new Segment;
    segment->next = nullptr;
    // The consumer follows this link only for a task that is published after it.
    write_segment_->next = segment;
    write_segment_ = segment;
    write_end_ += segment_size;
    return true;
  }

  /// Readies the next slots of this array, and gives their number.
  std::size_t prepare_run() noexcept {
    const std::size_t left = write_end_ - written_;
    segment_ahead_ = write_segment_;
    if (left > distance) return left - distance;
    if (upcoming_ == nullptr) upcoming_ = spares_.pop();
    if (upcoming_ != nullptr) segment_ahead_ = upcoming_;
    return left;
  }

  Task& next_slot() noexcept {
    // The loop read these lines last. Without this, the fence of each post would wait for one.
    const std::size_t ahead = (written_ + distance) % segment_size;
    prefetch_for_write(&segment_ahead_->tasks[ahead]);
    prefetch_for_write(&segment_ahead_->tickets[ahead]);
    return write_segment_->tasks[written_ % segment_size];
  }

  void publish(std::uint64_t ticket) noexcept {
    write_segment_->tickets[written_ % segment_size] = ticket;
    published_.store(++written_, std::memory_order_release);  // Partner: `refresh`.
  }

  /// The calling thread becomes the producer. An earlier one's tasks may still be here.
  void take_over() noexcept { thread.store(gettid(), std::memory_order_relaxed); }
  /// The producer will not touch the queue again.
  void give_up() noexcept { reserved_arrays_.store(0, std::memory_order_relaxed); }

  // Consumer.

  void refresh() noexcept {
    visible_ = published_.load(std::memory_order_acquire);  // Partner: `publish`.
  }

  /// Whether a task that `refresh` has seen has a ticket below `ticket_snapshot`. Sets
  /// `front_ticket`.
  bool has_task_below(std::uint64_t ticket_snapshot) noexcept {
    if (read_ == visible_) return false;
    if (read_ == read_end_) [[unlikely]]
      advance();
    front_ticket_ = read_segment_->tickets[read_ % segment_size];
    return front_ticket_ < ticket_snapshot;
  }

  std::uint64_t front_ticket() const noexcept { return front_ticket_; }

  const Task& peek() const noexcept { return read_segment_->tasks[read_ % segment_size]; }

  Task& take() noexcept {
    // A line that is not yet published would be taken from under the producer.
    if (const std::uint64_t ahead = read_ + distance; ahead < visible_) {
      const Segment& segment = ahead < read_end_ ? *read_segment_ : *read_segment_->next;
      prefetch_for_read(&segment.tasks[ahead % segment_size]);
      prefetch_for_read(&segment.tickets[ahead % segment_size]);
    }
    return read_segment_->tasks[read_++ % segment_size];
  }

  template <class F>
  void for_each(const F& visit) {
    refresh();
    const Segment* segment = read_segment_;
    for (std::uint64_t index = read_; index != visible_; ++index) {
      if (index >= read_end_ && index % segment_size == 0) segment = segment->next;
      visit(segment->tasks[index % segment_size]);
    }
  }

  bool empty() noexcept {
    refresh();
    return read_ == visible_;
  }

  /// Frees the spare arrays beyond `keep_bytes`.
  void trim(std::size_t keep_bytes) noexcept {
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

 private:
  static constexpr std::size_t segment_size = 256;
  /// Each side prefetches this many slots ahead, a line at a time, because a processor drops
  /// prefetches that come in a rush.
  static constexpr std::size_t distance = 32;

  struct Segment {
    alignas(cache_line) std::array<Task, segment_size> tasks;
    std::array<std::uint64_t, segment_size> tickets;
    Segment* next = nullptr;
  };

  [[gnu::noinline]] void advance() noexcept {
    if (previous_segment_ != nullptr) spares_.push(*previous_segment_);
    previous_segment_ = std::exchange(read_segment_, read_segment_->next);
    read_end_ += segment_size;
  }

 public:
  /// The producer's last look at how many tasks the loop has taken.
  alignas(cache_line) std::uint64_t known_taken = 0;
  /// The producer is inside a post, and is running the user's code.
  bool in_use = false;
  /// The loop lowers this a step at a time, and each post sets it back.
  Atomic<Attention> attention{Attention::unwatched};

  AdaptivePause pause;

 private:
  Segment* write_segment_;
  /// A spare that is taken early, so that it can be prefetched.
  Segment* upcoming_ = nullptr;
  std::uint64_t written_ = 0;
  std::uint64_t write_end_ = segment_size;
  /// The array to prefetch from.
  const Segment* segment_ahead_ = nullptr;

  alignas(cache_line) Atomic<std::uint64_t> published_{0};

  /// Arrays that have been read.
  alignas(cache_line) SharedStack<Segment, &Segment::next> spares_;
  Atomic<std::size_t> reserved_arrays_{0};

  alignas(cache_line) Segment* read_segment_;
  /// The array before `read_segment_`, whose last task may still be running.
  Segment* previous_segment_ = nullptr;
  std::uint64_t read_ = 0;
  std::uint64_t read_end_ = segment_size;
  std::uint64_t visible_ = 0;
  std::uint64_t front_ticket_ = 0;

 public:
  /// The id of the producer's thread.
  Atomic<std::int32_t> thread{0};
  /// How many times in a row the loop has found this empty.
  std::uint32_t empty_looks = 0;
  ProducerQueue* next_joining = nullptr;
  ProducerQueue* next_vacant = nullptr;
};

}  // namespace tickloop::detail
