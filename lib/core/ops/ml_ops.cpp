#include "core/ops/families.h"
#include "core/ops/ml_params.h"
#include "core/ops/rule_support.h"

/// ai.onnx.ml. ONNX's own inference gives the shapes, except where it would need the type of a map.
namespace onnxfold {
namespace {

void inferDictVectorizer(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, view.input(0).type, Dims{1, readCategories(view, ElementType::Undefined).size()});
}

}  // namespace

void addMlOps(OpTable& table) {
  using enum Op;
  table.add(DictVectorizer, {inferDictVectorizer});
  table.add(
      {Binarizer, Imputer, LabelEncoder, OneHotEncoder, TreeEnsemble, TreeEnsembleClassifier, TreeEnsembleRegressor},
      {.traits = kDiscontinuous});
  table.add({LinearClassifier, LinearRegressor, Normalizer, SVMClassifier, SVMRegressor}, {.traits = kComposite});
}

}  // namespace onnxfold
