#pragma once

#include <map>

#include "runtime/plan/schedule.h"

namespace onnxfold {

class WeightStore final : public WeightCache {
 public:
  Memory& packed(const std::vector<Tensor>& sources, const std::string& format, const std::function<std::unique_ptr<Memory>()>& pack) override;
  /// A constant buffer's memory.
  Memory& plain(const Buffer& buffer);
  /// On the host.
  uint64_t bytes() const { return bytes_; }

 private:
  struct Entry {
    /// They keep their identity from being given to another tensor.
    std::vector<Tensor> sources;
    std::unique_ptr<Memory> memory;
  };
  std::map<std::string, Entry> entries_;
  uint64_t bytes_ = 0;
};

}  // namespace onnxfold
