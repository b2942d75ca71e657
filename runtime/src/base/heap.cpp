#include "tickloop/detail/base/heap.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "base/cpu.hpp"

namespace tickloop::detail {

#if defined(__SANITIZE_ADDRESS__)
const bool heap_bypassed = true;
#elif defined(__has_feature)
const bool heap_bypassed = __has_feature(address_sanitizer);
#else
const bool heap_bypassed = false;
#endif

void release_pages(void* start, std::size_t size) noexcept {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, start, size) != nullptr)
    madvise(start, size - size % page, MADV_DONTNEED);
}

Heap::Heap() noexcept { current_.fill(&none_); }

Heap::~Heap() {
  for (Slab* slab : current_) {
    if (slab == &none_) continue;
    (--slab->used == 0 ? empty_ : full_).push_back(*slab);
  }
  for (List<Slab>& slabs : partial_) full_.splice(slabs);
  while (!full_.empty()) full_.pop_front().heap = nullptr;
  while (!empty_.empty()) release(empty_.pop_front());
}

void* Heap::allocate_large(std::size_t size) { return ::operator new(size); }

void Heap::deallocate_large(void* memory) noexcept { ::operator delete(memory); }

void* Heap::refill(std::size_t size_class) {
  if (heap_bypassed) return allocate_large((size_class + 1) * granule);
  List<Slab>& partial = partial_[size_class];
  Slab& next = partial.empty() ? carve(size_class) : partial.pop_front();
  if (Slab* spent = current_[size_class]; spent != &none_) {
    --spent->used;
    full_.push_back(*spent);
  }
  current_[size_class] = &next;
  ++next.used;
  return next.take();
}

Heap::Slab& Heap::carve(std::size_t size_class) {
  void* memory = nullptr;
  if (empty_.empty()) {
    memory = ::operator new(slab_size, std::align_val_t{slab_size});
  } else {
    memory = &empty_.pop_front();
    --empty_count_;
  }
  auto* slab = ::new (memory) Slab;
  slab->heap = this;
  slab->size_class = size_class;
  const std::size_t block_size = (size_class + 1) * granule;
  std::byte* blocks = static_cast<std::byte*>(memory) + sizeof(Slab);
  for (std::size_t index = (slab_size - sizeof(Slab)) / block_size; index-- > 0;) {
    slab->free = ::new (blocks + index * block_size) FreeBlock{slab->free};
  }
  return *slab;
}

void Heap::reclassify(Slab& slab) noexcept {
  Heap* heap = slab.heap;
  if (heap == nullptr) {
    if (slab.used == 0) release(slab);
    return;
  }
  if (heap->current_[slab.size_class] == &slab) return;
  slab.unlink();
  if (slab.used == 0) {
    heap->empty_.push_back(slab);
    ++heap->empty_count_;
  } else {
    heap->partial_[slab.size_class].push_back(slab);
  }
}

void Heap::trim() noexcept {
  for (; has_surplus(); --empty_count_) {
    Slab& slab = empty_.pop_front();
    release_pages(&slab, slab_size);
    release(slab);
  }
}

void Heap::release(Slab& slab) noexcept { ::operator delete(&slab, std::align_val_t{slab_size}); }

}  // namespace tickloop::detail
