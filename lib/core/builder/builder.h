#pragma once

#include "core/builder/node_factory.h"
#include "core/ir/model.h"
#include "core/ir/names.h"

namespace onnxfold {

/// Builds a model node by node. Every value has a name and its facts as soon as it exists.
class Builder : public NodeFactory {
 public:
  explicit Builder(int opset = 18, const std::string& graphName = "graph");

  const Value& input(const std::string& name, ElementType type, Dims shape);
  const Value& constant(Tensor value) override;
  /// Renames the value, which a node must have produced, and declares it with its facts.
  void output(const std::string& name, const Value& value);
  /// Nodes and weights are named after this from now on: "block1/Conv".
  void setScope(std::string scope) { scope_ = std::move(scope); }

  /// Ends the building.
  Model finish();

 protected:
  Node& store(std::unique_ptr<Node> node) override;

 private:
  std::string nameFor(std::string_view what);

  Model model_;
  NameTable names_;
  std::string scope_;
};

}  // namespace onnxfold
