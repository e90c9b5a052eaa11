#include "runtime/plan/weight_store.h"

#include "core/base/text.h"
#include "core/tensor/transform.h"
#include "runtime/backend/host_memory.h"

namespace onnxfold {

Memory& WeightStore::packed(const std::vector<Tensor>& sources, const std::string& format,
                            const std::function<std::unique_ptr<Memory>()>& pack) {
  std::string key = format;
  for (const Tensor& source : sources) key += cat(' ', reinterpret_cast<uintptr_t>(source.identity()), source.shape());
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    found = entries_.emplace(key, std::make_shared<Entry>(Entry{sources, pack()})).first;
    bytes_ += hostBytesOf(*found->second->memory);
  }
  leases_.push_back(found->second);
  return *found->second->memory;
}

void WeightStore::dropUnleased() {
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.use_count() == 1) bytes_ -= hostBytesOf(*entry.second->memory);
    return entry.second.use_count() == 1;
  });
}

Memory& WeightStore::plain(const Buffer& buffer) {
  const Layout& layout = buffer.constantLayout;
  return packed({buffer.constant}, cat("plain ", buffer.backend->name(), ' ', typeName(layout.type), layout.strides),
                [&] {
                  Tensor stored = converted(buffer.constant, layout.type).reshaped(layout.shape);
                  if (!layout.matches(Layout::dense(layout.type, layout.shape)))
                    stored = transposed(stored, layout.order());
                  std::unique_ptr<Memory> memory = buffer.backend->allocate(std::max<size_t>(buffer.bytes, 1));
                  size_t offset = 0;
                  stored.stream([&](std::span<const std::byte> piece) {
                    memory->write(offset, piece);
                    offset += piece.size();
                  });
                  return memory;
                });
}

}  // namespace onnxfold
