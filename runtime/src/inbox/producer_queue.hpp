// One thread's tasks for one inbox: a chain of segments with one writer and one reader. Each task
// follows a word that holds its ticket, times two.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/atomics.hpp"
#include "base/cpu.hpp"
#include "base/spinning.hpp"
#include "inbox/shared_stack.hpp"
#include "promise/task_cursor.hpp"
#include "tickloop/detail/base/list.hpp"

namespace tickloop::detail {

class ProducerQueue : public Link {
 public:
  /// The loop stops scanning a queue that stays empty, so that idle threads cost it nothing.
  enum class Attention : std::uint8_t { watched, fading, unwatched };

  /// How many segments all the queues of an inbox have filled, and how many of those have been
  /// read.
  struct Totals {
    Atomic<std::uint64_t> filled{0};
    Atomic<std::uint64_t> read{0};
  };

  static constexpr std::size_t segment_size = 32'768;

  explicit ProducerQueue(Totals& totals) : totals_(totals), read_segment_(new Segment) {
    begin_writing(*read_segment_);
    visible_ = read_.at = write_.at;
    published_.store(write_.at, std::memory_order_relaxed);
  }
  /// The queue must be empty.
  ~ProducerQueue() {
    delete previous_segment_;
    delete read_segment_;
    delete upcoming_;
    while (const Segment* spare = spares_.pop()) delete spare;
  }

  // Producer.

  /// Adds spare segments for `tasks` tasks of the largest size, up to `most` full segments. Until
  /// `give_up`, only `trim(0)` frees them.
  void reserve(std::size_t tasks, std::size_t most) {
    // The reader may keep two segments that it has all but finished.
    const std::size_t wanted = std::min(tasks / (segment_size / largest_entry - 1), most) + 3;
    for (std::size_t have = reserved_segments_.load(std::memory_order_relaxed); have < wanted;
         ++have) {
      // Zeroed, so that its pages are faulted in before they are needed.
      auto* segment = new Segment();
      reserved_segments_.store(have + 1, std::memory_order_relaxed);
      spares_.push(*segment);
    }
  }

  /// Whether the present segment has room for a task of any size.
  bool has_room() const noexcept { return write_.at <= write_limit_; }
  /// Obtains a segment for `extend`. Returns false instead of allocating if there is no spare,
  /// `only_reserved` is true and `reserve` has been called.
  bool prepare_segment(bool only_reserved) {
    if (upcoming_ == nullptr) upcoming_ = spares_.pop();
    if (upcoming_ != nullptr) return true;
    if (only_reserved && reserved_segments_.load(std::memory_order_relaxed) != 0) return false;
    upcoming_ = new Segment;
    return true;
  }
  /// Continues in the prepared segment. The caller must then push a task.
  void extend() noexcept {
    write_.put_jump(upcoming_->bytes.data());
    begin_writing(*std::exchange(upcoming_, nullptr));
    totals_.filled.fetch_add(1, std::memory_order_relaxed);
  }

  /// The caller fills the task, and then calls `publish`.
  [[gnu::always_inline]] Task& push(std::uint64_t ticket, std::size_t size, Stamp stamp) noexcept {
    // The loop was the last to read these cache lines. Without the prefetch, each post's fence
    // would wait for a cache miss.
    for (std::size_t offset = 0; offset <= size; offset += line_size)
      prefetch_for_write(write_.at + distance + offset);
    write_.put_word(ticket << 1);
    return write_.put_task(size, stamp);
  }

  void publish() noexcept {
    published_.store(write_.at, std::memory_order_release);  // Partner: `refresh`.
  }

  /// Makes the calling thread the producer. The previous producer's tasks may still be queued.
  void take_over() noexcept { thread.store(gettid(), std::memory_order_relaxed); }
  /// The producer will not touch the queue again.
  void give_up() noexcept { reserved_segments_.store(0, std::memory_order_relaxed); }

  // Consumer.

  void refresh() noexcept {
    visible_ = published_.load(std::memory_order_acquire);  // Partner: `publish`.
  }

  /// Whether a task that `refresh` has seen has a ticket below `ticket_snapshot`. Sets
  /// `front_ticket`.
  bool has_task_below(std::uint64_t ticket_snapshot) noexcept {
    if (read_.at == visible_) return false;
    if (read_.at_jump()) [[unlikely]]
      advance();
    front_ticket_ = read_.word() >> 1;
    return front_ticket_ < ticket_snapshot;
  }

  std::uint64_t front_ticket() const noexcept { return front_ticket_; }

  QueuedTask peek() const noexcept { return TaskCursor{read_.at + Task::word}.peek_task(); }

  [[gnu::always_inline]] Task& take() noexcept {
    std::byte* const start = std::exchange(read_.at, read_.at + Task::word);
    read_.skip_stamp();
    Task& task = read_.take_task();
    // Prefetching a cache line that is not yet published would steal it from the producer.
    if (reinterpret_cast<std::uintptr_t>(visible_) - reinterpret_cast<std::uintptr_t>(start) >
        distance + largest_entry) {
      for (const std::byte* line = start; line < read_.at; line += line_size)
        prefetch_for_read(line + distance);
    }
    return task;
  }

  template <class F>
  void for_each(const F& visit) {
    refresh();
    for (TaskCursor cursor = read_; cursor.at != visible_;) {
      if (cursor.at_jump()) cursor.jump();
      cursor.at += Task::word;
      cursor.skip_stamp();
      visit(cursor.take_task());
    }
  }

  bool empty() noexcept {
    refresh();
    return read_.at == visible_;
  }

  /// Frees the spare segments beyond `keep_bytes`.
  void trim(std::size_t keep_bytes) noexcept {
    const auto reserved = [&] {
      return keep_bytes != 0 && reserved_segments_.load(std::memory_order_relaxed) != 0;
    };
    while (!reserved() && spares_.size() * sizeof(Segment) > keep_bytes) {
      Segment* spare = spares_.pop();
      if (spare == nullptr) return;
      release_pages(spare, sizeof(Segment));
      delete spare;
    }
  }

 private:
  static constexpr std::size_t largest_entry = Task::word + Task::largest + TaskCursor::overhead;
  static constexpr std::size_t line_size = 64;
  /// Each side prefetches this many bytes ahead, a line at a time, because a processor drops
  /// prefetches that are issued in a burst.
  static constexpr std::size_t distance = 1536;

  struct Segment {
    alignas(cache_line) std::array<std::byte, segment_size> bytes;
    Segment* next = nullptr;
  };

  void begin_writing(Segment& segment) noexcept {
    write_.at = segment.bytes.data();
    write_limit_ = write_.at + segment_size - largest_entry;
  }

  [[gnu::noinline]] void advance() noexcept {
    if (previous_segment_ != nullptr) spares_.push(*previous_segment_);
    read_.jump();
    previous_segment_ = std::exchange(read_segment_, reinterpret_cast<Segment*>(read_.at));
    totals_.read.fetch_add(1, std::memory_order_relaxed);
  }

  Totals& totals_;

 public:
  /// The producer's cached count of the tasks that the loop has taken.
  alignas(cache_line) std::uint64_t known_taken = 0;
  /// The producer is inside a post, and is running the user's code.
  bool in_use = false;
  /// The loop lowers this a step at a time, and each post resets it to `watched`.
  Atomic<Attention> attention{Attention::unwatched};

  AdaptivePause pause;

 private:
  TaskCursor write_;
  const std::byte* write_limit_ = nullptr;
  Segment* upcoming_ = nullptr;

  /// The end of the last task that is complete.
  alignas(cache_line) Atomic<std::byte*> published_{nullptr};

  /// Segments that have been read.
  alignas(cache_line) SharedStack<Segment, &Segment::next> spares_;
  Atomic<std::size_t> reserved_segments_{0};

  alignas(cache_line) Segment* read_segment_;
  /// The segment before `read_segment_`, whose last task may still be running.
  Segment* previous_segment_ = nullptr;
  TaskCursor read_;
  const std::byte* visible_ = nullptr;
  std::uint64_t front_ticket_ = 0;

 public:
  /// The id of the producer's thread.
  Atomic<std::int32_t> thread{0};
  /// How many times in a row the loop has found the queue empty.
  std::uint32_t empty_looks = 0;
  ProducerQueue* next_joining = nullptr;
  ProducerQueue* next_vacant = nullptr;
};

}  // namespace tickloop::detail
