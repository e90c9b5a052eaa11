#pragma once

#include <cstdint>
#include <memory>

/// Keeps alive the few newest things that can be computed again, in memory that nothing else needs. Their users hold
/// weak pointers. A thing's destructor must not call back.
namespace onnxfold::spare_cache {

void keep(std::shared_ptr<const void> thing, uint64_t bytes);
/// For when more things are used in turn than it holds. Lasts until it is empty.
void holdOneMore();
void drop(const void* thing);
void dropAll();

}  // namespace onnxfold::spare_cache
