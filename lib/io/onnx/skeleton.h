#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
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

/// Checks lengths and nesting, and reads no large weight. `passed` is told of each range that it is done with.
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
/// The indices of the stubs that are initializers, and not attributes.
std::vector<size_t> initializerStubs(std::string_view skeleton);

struct DataImage {
  FileImage file;
  /// By the index of the stub.
  std::unordered_map<size_t, uint64_t> offsets;
};

/// A data file with the chosen weights, each aligned for mapping.
DataImage layOutWeights(const std::vector<Tensor>& weights, const std::vector<size_t>& chosen);
/// The model with references to that data file in place of the stubs, and with the weights that the file lacks.
FileImage referToWeights(std::string_view skeleton, const std::vector<Tensor>& weights, const DataImage& data,
                         std::string_view location);

/// The locations of a model's external data, as far as the bytes are a model. Nothing if they have no graph.
std::optional<std::set<std::string>> findLocations(std::string_view bytes);

}  // namespace onnxfold
