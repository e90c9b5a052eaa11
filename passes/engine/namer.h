#pragma once

#include "core/ir/names.h"
#include "passes/engine/change.h"

namespace onnxfold {

/// Names what a change added after what it removed. A name that was once in the model is never given to other contents.
class Namer {
 public:
  explicit Namer(Graph& graph);

  /// After the commit. Values in `heirs` have taken over the name of the one that they replace.
  void name(const Change& change, const std::unordered_set<const Value*>& heirs);

  /// For an output whose name has gone to its heir, though its node stays.
  void rename(Value& value) {
    value.setName(values_.unique(value.name()));
    value.declaration = nullptr;
  }

 private:
  void nameValues(Node& node, const Node* source, const std::string& stem, std::unordered_set<const Value*>& unnamed);

  NameTable values_;
};

}  // namespace onnxfold
