#include "core/ir/model.h"

#include "core/base/error.h"
#include "core/ir/clone.h"

namespace onnxfold {

void Functions::add(Function function) {
  const bool isNew = places_.try_emplace({function.domain, function.name, function.overload}, list_.size()).second;
  require(isNew, "function ", quote(function.name), " is defined twice");
  list_.push_back(std::move(function));
}

const Function* Functions::find(std::string_view domain, std::string_view name, std::string_view overload) const {
  const auto found = places_.find(std::tuple(domain, name, overload));
  return found != places_.end() ? &list_[found->second] : nullptr;
}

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
  return call.is(Op::Unknown) ? functions.find(call.domain(), call.type(), call.overload) : nullptr;
}

Model Model::clone() const {
  ValueMap map;
  Model copy{irVersion, opsets, cloneGraph(*graph, map), {}, opaque};
  for (const Function& f : functions) {
    copy.functions.add(
        {f.domain, f.name, f.overload, f.parameters, f.defaults, f.opsets, cloneGraph(*f.body, map), f.opaque});
  }
  return copy;
}

}  // namespace onnxfold
