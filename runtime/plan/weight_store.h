#pragma once

#include <map>

#include "runtime/plan/schedule.h"

namespace onnxfold {

class WeightStore final : public WeightCache {
 public:
  Memory& packed(const std::vector<Tensor>& sources, const std::string& format,
                 const std::function<std::unique_ptr<Memory>()>& pack) override;
  /// A constant buffer's memory.
  Memory& plain(const Buffer& buffer);
  /// On the host.
  uint64_t bytes() const { return bytes_; }

  /// What was asked for since the last call. It stays in the store while the result lives.
  std::vector<std::shared_ptr<void>> takeLeases() { return std::move(leases_); }
  /// Frees what only plans that are gone had asked for, such as a mask of their shape.
  void dropUnleased();

 private:
  struct Entry {
    /// They keep their identity from being given to another tensor.
    std::vector<Tensor> sources;
    std::unique_ptr<Memory> memory;
  };
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::vector<std::shared_ptr<void>> leases_;
  uint64_t bytes_ = 0;
};

}  // namespace onnxfold
