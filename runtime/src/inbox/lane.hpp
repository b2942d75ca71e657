// One thread's tasks for one inbox: a chain of arrays with one writer and one reader.
#pragma once

#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "tickloop/detail/cpu.hpp"
#include "tickloop/detail/sync.hpp"
#include "tickloop/detail/task.hpp"

namespace tickloop::detail {

class Lane {
 public:
  Lane();
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  // Producer.

  /// Adds spare arrays for `tasks`, which are then never trimmed.
  void reserve(std::size_t tasks);

  [[nodiscard]] bool at_array_end() const noexcept { return write_index_ == segment_size; }
  /// Goes on to another array. False if there is none, room was reserved, and `only_reserved`.
  bool extend(bool only_reserved);

  Task& next_slot() noexcept {
    // The loop read these lines last. Without this, the fence of each post would wait for one.
    if (write_index_ + prefetch_distance < segment_size) {
      prefetch_for_write(&write_segment_->tasks[write_index_ + prefetch_distance]);
      prefetch_for_write(&write_segment_->tickets[write_index_ + prefetch_distance]);
    }
    return write_segment_->tasks[write_index_];
  }

  void publish(std::uint64_t ticket) noexcept {
    write_segment_->tickets[write_index_++] = ticket;
    published_.store(++written_, std::memory_order_release);  // Partner: `refresh`.
  }

  /// The producer will not touch the lane again.
  void retire() noexcept {
    retired_.store(true, std::memory_order_release);  // Partner: `finished`.
  }

  // Consumer.

  void refresh() noexcept {
    visible_ = published_.load(std::memory_order_acquire);  // Partner: `publish`.
  }

  /// Whether a task that `refresh` has seen has a ticket below `horizon`. Sets `next_ticket`.
  bool has_task_below(std::uint64_t horizon) noexcept {
    if (read_ == visible_) return false;
    if (read_index_ == segment_size) [[unlikely]]
      advance();
    next_ticket_ = read_segment_->tickets[read_index_];
    return next_ticket_ < horizon;
  }

  [[nodiscard]] std::uint64_t next_ticket() const noexcept { return next_ticket_; }

  [[nodiscard]] const Task& peek() const noexcept { return read_segment_->tasks[read_index_]; }

  Task& take() noexcept {
    if (visible_ - read_ > prefetch_distance && read_index_ + prefetch_distance < segment_size) {
      prefetch_for_read(&read_segment_->tasks[read_index_ + prefetch_distance]);
    }
    ++read_;
    return read_segment_->tasks[read_index_++];
  }

  template <class F>
  void for_each(const F& visit) {
    refresh();
    const Segment* segment = read_segment_;
    for (std::size_t index = read_index_, left = visible_ - read_; left > 0; --left, ++index) {
      if (index == segment_size) {
        segment = segment->next;
        index = 0;
      }
      visit(segment->tasks[index]);
    }
  }

  /// Retired and empty, so that it can be deleted.
  bool finished() noexcept {
    if (!retired_.load(std::memory_order_acquire)) return false;  // Partner: `retire`.
    refresh();
    return read_ == visible_;
  }

  /// Frees the spare arrays beyond `keep_bytes`.
  void trim(std::size_t keep_bytes) noexcept;

 private:
  static constexpr std::size_t segment_size = 128;
  static constexpr std::size_t prefetch_distance = 16;

  struct Segment {
    alignas(cache_line) std::array<Task, segment_size> tasks;
    std::array<std::uint64_t, segment_size> tickets;
    Segment* next = nullptr;
  };

  void advance() noexcept;
  Segment* pop_spare() noexcept;
  void push_spare(Segment* segment) noexcept;

 public:
  /// The producer's last look at how many tasks the loop has taken.
  alignas(cache_line) std::uint64_t known_freed = 0;
  /// The producer is between taking a ticket and returning from its post.
  bool in_use = false;

 private:
  Segment* write_segment_;
  std::size_t write_index_ = 0;
  std::uint64_t written_ = 0;

  alignas(cache_line) Atomic<std::uint64_t> published_{0};
  Atomic<bool> retired_{false};

  /// Arrays that have been read, as a stack. Only the holder of `popping_` takes from it, and a
  /// thread that cannot have the flag does without.
  alignas(cache_line) Atomic<Segment*> spare_{nullptr};
  Atomic<std::size_t> spare_count_{0};
  Atomic<bool> popping_{false};
  Atomic<std::size_t> reserved_arrays_{0};

  alignas(cache_line) Segment* read_segment_;
  /// The array before `read_segment_`, whose last task may still be running.
  Segment* cooling_ = nullptr;
  std::size_t read_index_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t visible_ = 0;
  std::uint64_t next_ticket_ = 0;

 public:
  /// The producer's id.
  const std::int32_t thread = gettid();
  /// The inbox's list of lanes.
  Lane* next = nullptr;
};

}  // namespace tickloop::detail
