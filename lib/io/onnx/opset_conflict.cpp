#include "io/onnx/opset_conflict.h"

#include "core/base/text.h"
#include "io/onnx/registry.h"

namespace onnxfold {

std::string findOpsetConflict(const Model& model) {
  const int opset = model.opset();
  for (const Function& function : model.functions) {
    for (const Node* node : allNodes(*function.body)) {
      if (!isStandardDomain(node->domain()) || opset == 0 || node->opset() == opset) continue;
      if (findSchema(node->type(), node->opset()) == findSchema(node->type(), opset)) continue;
      return cat("function ", quote(function.name), " has ", printable(node->type()), " of opset ", node->opset(),
                 ", which differs from that of the model's opset ", opset);
    }
  }
  return "";
}

}  // namespace onnxfold
