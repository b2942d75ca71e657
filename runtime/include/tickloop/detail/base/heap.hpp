// The allocator of promises, coroutine frames and queue blocks. Loop thread only.
//
// A slab holds blocks of one size, and is found from a block's address. An empty slab is kept for
// reuse until the loop is idle. A slab that outlives its loop is freed with its last block.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "tickloop/detail/base/list.hpp"

namespace tickloop::detail {

/// Set when the library is built with AddressSanitizer, which cannot see into a slab.
extern const bool heap_bypassed;

/// How much unused memory each of the loop's memory pools keeps when the loop is idle.
inline constexpr std::size_t idle_reserve_bytes = std::size_t{2} << 20;

class Heap {
 public:
  static constexpr std::size_t largest_block = 2048;

  Heap() noexcept;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  [[gnu::always_inline]] void* allocate(std::size_t size) {
    if (size > largest_block) return allocate_large(size);
    const std::size_t size_class = (size - 1) / granule;
    Slab& slab = *current_[size_class];
    if (slab.free == nullptr) [[unlikely]]
      return refill(size_class);
    return slab.take();
  }

  [[gnu::always_inline]] static void deallocate(void* memory, std::size_t size) noexcept {
    if (size > largest_block || heap_bypassed) {
      deallocate_large(memory);
      return;
    }
    auto* bytes = static_cast<std::byte*>(memory);
    Slab& slab =
        *reinterpret_cast<Slab*>(bytes - reinterpret_cast<std::uintptr_t>(bytes) % slab_size);
    TICKLOOP_ASSERT(slab.used != 0 && slab.size_class == (size - 1) / granule);
    const bool was_full = slab.free == nullptr;
    slab.free = ::new (memory) FreeBlock{slab.free};
    if (--slab.used == 0 || was_full) [[unlikely]]
      reclassify(slab);
  }

  [[nodiscard]] bool has_surplus() const noexcept {
    return empty_count_ > idle_reserve_bytes / slab_size;
  }
  /// Frees the empty slabs beyond the idle reserve.
  void trim() noexcept;

 private:
  static constexpr std::size_t granule = 16;
  static constexpr std::size_t slab_size = 32768;
  static constexpr std::size_t class_count = largest_block / granule;

  struct FreeBlock {
    FreeBlock* next;
  };

  struct alignas(64) Slab : Link {
    FreeBlock* free = nullptr;
    /// Blocks handed out, plus one while this is the current slab of its class.
    std::size_t used = 0;
    Heap* heap = nullptr;
    std::size_t size_class = 0;

    void* take() noexcept {
      FreeBlock* block = free;
      free = block->next;
      ++used;
      return block;
    }
  };

  [[gnu::noinline]] static void* allocate_large(std::size_t size);
  [[gnu::noinline]] static void deallocate_large(void* memory) noexcept;
  void* refill(std::size_t size_class);
  Slab& carve(std::size_t size_class);
  static void reclassify(Slab& slab) noexcept;
  static void release(Slab& slab) noexcept;

  std::array<Slab*, class_count> current_;
  std::array<List<Slab>, class_count> partial_;
  List<Slab> full_;
  List<Slab> empty_;
  std::size_t empty_count_ = 0;
  Slab none_;
};

}  // namespace tickloop::detail
