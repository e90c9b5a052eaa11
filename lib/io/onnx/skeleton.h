#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/tensor.h"

/// A skeleton is a serialized model whose weights are stubs: external tensors whose location is an index into a
/// table. Protobuf and the ONNX library see only skeletons.
namespace onnxfold {

std::string stubLocation(size_t index);
/// Nothing for the location of a real file.
std::optional<size_t> stubIndex(std::string_view location);

struct ScannedModel {
  std::string skeleton;
  /// The stubs' bytes, inside the scanned ones.
  std::vector<std::string_view> weights;
};

/// Checks lengths and nesting, and reads no large weight. `passed` is told of each stretch that it is done with.
ScannedModel scanModel(std::string_view bytes, const std::function<void(std::string_view)>& passed = {});

/// What a file will hold: `bytes`, with tensors put in between.
struct FileImage {
  struct Insert {
    /// The place in `bytes` before which the tensor goes.
    size_t at;
    Tensor tensor;
  };

  void append(const Tensor& tensor);
  uint64_t size() const { return bytes.size() + insertedBytes; }

  std::string bytes;
  std::vector<Insert> inserts;
  uint64_t insertedBytes = 0;
};

/// The model with its weights in place of the stubs.
FileImage embedWeights(std::string_view skeleton, const std::vector<Tensor>& weights);
/// A data file with the weights, each aligned for mapping.
FileImage layOutWeights(const std::vector<Tensor>& weights);
/// The model with references to that data file in place of the stubs.
std::string referToWeights(std::string_view skeleton, const FileImage& data, std::string_view location);

}  // namespace onnxfold
