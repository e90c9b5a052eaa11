#include "io/onnx/model_info.h"

#include "io/onnx/proto.h"

namespace onnxfold {

ModelInfo readModelInfo(const Model& model) {
  onnx::ModelProto proto;
  parseMessage(model.opaque, proto);
  ModelInfo info{proto.producer_name(), proto.producer_version()};
  for (const auto& entry : proto.metadata_props()) info.metadata.emplace_back(entry.key(), entry.value());
  return info;
}

}  // namespace onnxfold
