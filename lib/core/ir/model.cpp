#include "core/ir/model.h"

#include "core/ir/clone.h"

namespace onnxfold {

int Model::opset(std::string_view domain) const {
  for (const OpsetImport& entry : opsets) {
    if (entry.domain == domain || (isStandardDomain(entry.domain) && isStandardDomain(domain))) return entry.version;
  }
  return 0;
}

void Model::importOpset(std::string_view domain, int version) {
  if (opset(domain) == 0) opsets.push_back({std::string(domain), version});
}

const Function* Model::findFunction(const Node& call) const {
  if (!call.is(Op::Unknown)) return nullptr;
  for (const Function& function : functions) {
    if (function.name == call.type() && function.domain == call.domain() && function.overload == call.overload)
      return &function;
  }
  return nullptr;
}

Model Model::clone() const {
  ValueMap map;
  Model copy{irVersion, opsets, cloneGraph(*graph, map), {}, opaque};
  for (const Function& f : functions) {
    copy.functions.push_back(
        {f.domain, f.name, f.overload, f.parameters, f.defaults, f.opsets, cloneGraph(*f.body, map), f.opaque});
  }
  return copy;
}

}  // namespace onnxfold
