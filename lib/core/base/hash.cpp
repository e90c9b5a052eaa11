#include "core/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/base/random.h"

namespace onnxfold {

uint64_t hashBytes(std::span<const std::byte> bytes, uint64_t seed) { return XXH64(bytes.data(), bytes.size(), seed); }

uint64_t hashText(std::string_view text, uint64_t seed) { return hashBytes(std::as_bytes(std::span(text)), seed); }

uint64_t hashCombine(uint64_t hash, uint64_t value) {
  return Random(hash * 0x100000001b3 + Random(value).next()).next();
}

}  // namespace onnxfold
