// One thread's tasks for one inbox: a chain of arrays with one writer and one reader.
#pragma once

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

  ProducerQueue();
  ProducerQueue(const ProducerQueue&) = delete;
  ProducerQueue& operator=(const ProducerQueue&) = delete;
  ~ProducerQueue();

  // Producer.

  /// Adds spare arrays for `tasks`, which are then never trimmed.
  void reserve(std::size_t tasks);

  [[nodiscard]] bool at_array_end() const noexcept { return written_ == write_end_; }
  /// Goes on to another array. False if there is none, room was reserved, and `only_reserved`.
  bool extend(bool only_reserved);

  /// Readies the next slots of this array, and gives their number.
  std::size_t prepare_run() noexcept;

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
  void take_over() noexcept;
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

  [[nodiscard]] std::uint64_t front_ticket() const noexcept { return front_ticket_; }

  /// How many tasks after the next one follow it with no ticket missing, as far as that is quick
  /// to tell. It comes before each such streak of `take`s.
  std::size_t prepare_streak(std::uint64_t ticket_snapshot) noexcept;

  [[nodiscard]] const Task& peek() const noexcept {
    return read_segment_->tasks[read_ % segment_size];
  }

  Task& take() noexcept {
    prefetch_for_read(to_read_soon_++);
    return read_segment_->tasks[read_++ % segment_size];
  }

  void destroy_next() noexcept { read_segment_->tasks[read_++ % segment_size].destroy(); }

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
  void trim(std::size_t keep_bytes) noexcept;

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

  [[gnu::noinline]] void advance() noexcept;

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
  const Task* to_read_soon_ = nullptr;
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
