#include "core/ops/families.h"
#include "core/ops/ml_params.h"
#include "core/ops/rule_support.h"

/// ai.onnx.ml. Operators without a shape rule here get their shapes from ONNX's own inference, if it has any.
namespace onnxfold {
namespace {

void inferDictVectorizer(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, view.input(0).type, Dims{1, readCategories(view, ElementType::Undefined).size()});
}

void inferFloatFeatures(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, ElementType::Float, view.input(0).shape);
}

}  // namespace

void addMlOps(OpTable& table) {
  using enum Op;
  table.add(DictVectorizer, {inferDictVectorizer});
  table.add({Binarizer, Imputer}, {likeFirstInput, kDiscontinuous});
  table.add(Scaler, {inferFloatFeatures});
  table.add(Normalizer, {inferFloatFeatures, kComposite});
  table.add({LabelEncoder, OneHotEncoder, TreeEnsemble, TreeEnsembleClassifier, TreeEnsembleRegressor},
            {.traits = kDiscontinuous});
  table.add({LinearClassifier, LinearRegressor, SVMClassifier, SVMRegressor}, {.traits = kComposite});
}

}  // namespace onnxfold
