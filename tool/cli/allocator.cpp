// The command's operator new. A graph is millions of small objects, and once a rewrite has freed many, glibc's malloc
// misses the cache on each one that it hands out again. The library leaves this choice to the program that links it.
#include "tool/cli/allocator.h"

#include <mimalloc.h>

#include <cstdlib>
#include <new>

namespace {

/// Larger blocks stay with malloc, which fails for a size that the machine lacks; mimalloc would only reserve it.
constexpr size_t kLargestSmallBlock = size_t{64} << 10;

/// Reserved addresses count against `ulimit -v`, and a child process gets them on top of its allowance.
[[gnu::constructor]] void reserveInSmallSteps() {
  constexpr long kStepKib = 32 << 10;
  mi_option_set_default(mi_option_arena_reserve, kStepKib);
}

}  // namespace

// The forms for arrays and without exceptions call these; the aligned ones keep to malloc.
void* operator new(size_t size) {
  const bool keepsToMalloc = size > kLargestSmallBlock || !onnxfold::tool::usesMimalloc.load(std::memory_order_relaxed);
  void* block = keepsToMalloc ? std::malloc(size) : mi_malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept {
  if (mi_is_in_heap_region(block)) {
    mi_free(block);
  } else {
    std::free(block);
  }
}

void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }
