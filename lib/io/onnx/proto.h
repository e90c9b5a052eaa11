#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/model.h"
#include "io/onnx/external_data.h"

/// Between protobuf's messages and the IR. Only `io` includes this.
namespace onnxfold {

/// Protobuf's limit on one message.
constexpr uint64_t kLargestMessage = (uint64_t{2} << 30) - 1;

/// Merges the bytes into the message. Throws BadInput if they do not parse.
void parseMessage(std::string_view bytes, google::protobuf::MessageLite& message);

/// Finds the elements of a tensor that has them elsewhere: a stub, or external data. Empty where there are none.
using WeightReader = std::function<Tensor(const DataReference& reference, ElementType type, Shape shape)>;
/// For a skeleton that `exportModel` made. The table must outlive the reader.
WeightReader stubReader(const std::vector<Tensor>& weights);

/// Throws BadInput unless a tensor takes just so many bytes.
void checkByteCount(size_t bytes, ElementType type, const Shape& shape);
Tensor readTensor(const onnx::TensorProto& proto, const WeightReader& weights);
/// Leaves only name, doc string, metadata and unknown fields.
void clearElements(onnx::TensorProto& proto);
/// Sets type, shape and elements. With a table, a weight goes there and leaves a stub.
void writeTensor(const Tensor& tensor, onnx::TensorProto& proto, std::vector<Tensor>* weights = nullptr);
void writeStub(const Tensor& tensor, onnx::TensorProto& proto, std::vector<Tensor>& weights);
/// The dense form.
Tensor readSparseTensor(const onnx::SparseTensorProto& proto, const WeightReader& weights);

Facts readType(const onnx::TypeProto& proto);
/// `proto` is empty, or the type that `facts` was read from: its other fields then stay.
void writeType(const Facts& facts, onnx::TypeProto& proto);

/// Starts the `opaque` of an initializer that the file had as a SparseTensorProto. No message starts with it.
constexpr char kSparseMark = '\0';

/// These take the message apart as they go. The result is sorted.
Model importModel(onnx::ModelProto& proto, const WeightReader& weights, std::vector<std::string>& warnings);
Function importFunction(onnx::FunctionProto& proto, const std::vector<OpsetImport>& modelOpsets);

struct ExportOptions {
  /// Null: the weights go into the message.
  std::vector<Tensor>* weights = nullptr;
  /// Whether initializers that were sparse are so again.
  bool keepSparse = true;
};

/// Sorts the model and makes its names unique first.
void exportModel(Model& model, onnx::ModelProto& proto, const ExportOptions& options);
/// With the names that its values have.
void exportNode(const Node& node, onnx::NodeProto& proto, const ExportOptions& options);

/// Throws BadInput, with the line, for text that is not in ONNX's syntax.
void parseText(std::string_view text, onnx::ModelProto& proto);

}  // namespace onnxfold
