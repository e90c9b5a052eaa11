#include "io/onnx/model_info.h"

#include "io/onnx/proto.h"

namespace onnxfold {

ModelInfo readModelInfo(const Model& model) {
  onnx::ModelProto proto;
  parseMessage(model.opaque, proto);
  ModelInfo info{.producerName = proto.producer_name(),
                 .producerVersion = proto.producer_version(),
                 .domain = proto.domain(),
                 .docString = proto.doc_string(),
                 .modelVersion = proto.model_version()};
  for (const auto& entry : proto.metadata_props()) info.metadata.emplace_back(entry.key(), entry.value());
  return info;
}

void writeModelInfo(Model& model, const ModelInfo& info) {
  onnx::ModelProto proto;
  parseMessage(model.opaque, proto);
  if (info.producerName != proto.producer_name()) proto.set_producer_name(info.producerName);
  if (info.producerVersion != proto.producer_version()) proto.set_producer_version(info.producerVersion);
  if (info.domain != proto.domain()) proto.set_domain(info.domain);
  if (info.docString != proto.doc_string()) proto.set_doc_string(info.docString);
  if (info.modelVersion != proto.model_version()) proto.set_model_version(info.modelVersion);
  proto.clear_metadata_props();
  for (const auto& [key, value] : info.metadata) {
    onnx::StringStringEntryProto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  model.opaque = proto.SerializeAsString();
}

}  // namespace onnxfold
