// Models of ai.onnx.ml, in the form that scikit-learn's converter gives them.
#include "core/tensor/map.h"
#include "io/data/data_file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

constexpr const char* kHead = R"(<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3]> g )";

/// Its encoders refuse all but their own categories, and its scores are flat unless an income is near 50,000.
std::string classifier(const char* weight, const char* labels = R"("yes", "no")") {
  return cat(kHead,
             R"((float[N,1] income, string[N,1] city, string[N,1] plan) => (string[N] label, seq(map(string, float)) p)
      <int64[1] first = {0}, int64[1] second = {1}, int64[2] rows = {-1, 2}, string usual = {"lima"}> {
    words = Concat<axis = 1>(city, plan)
    a = Gather<axis = 1>(words, first)
    b = ai.onnx.ml.ArrayFeatureExtractor(words, second)
    blank = ai.onnx.ml.LabelEncoder<keys_strings = [""], values_int64s = [1], default_int64 = 0>(a)
    missing = Cast<to = 9>(blank)
    filled = Where(missing, usual, a)
    cities = ai.onnx.ml.OneHotEncoder<cats_strings = ["lima", "oslo"], zeros = 0>(filled)
    plans = ai.onnx.ml.OneHotEncoder<cats_strings = ["free", "paid"], zeros = 0>(b)
    both = Mul(cities, plans)
    flat = Reshape(both, rows)
    scaled = ai.onnx.ml.Scaler<offset = [50000.0], scale = [0.001]>(income)
    features = Concat<axis = 1>(scaled, flat)
    label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["yes", "no"], post_transform = "LOGISTIC",
      coefficients = [-1.0, 0.5, 0.5, )",
             weight, R"(, -0.5, -0.5], intercepts = [0.0, 0.0]>(features)
    copy = Identity(scores)
    p = ai.onnx.ml.ZipMap<classlabels_strings = [)",
             labels, "]>(copy) }");
}

}  // namespace

TEST_CASE("a pipeline is checked and verified on the values that it was fitted on, ZipMap included") {
  const Workspace space;
  space.write("m.onnxtxt", classifier("1.0"));
  space.expect(0, "onnxfold check m.onnxtxt");
  CHECK(space.expect(0, "onnxfold optimize m.onnxtxt -o m.onnx --require-verify").says("Verified"));
  space.write("weight.onnxtxt", classifier("1.01"));
  space.expect(1, "onnxfold verify m.onnx weight.onnxtxt");
  space.write("swapped.onnxtxt", classifier("1.0", R"("no", "yes")"));
  space.expect(1, "onnxfold verify m.onnx swapped.onnxtxt");
  space.write("renamed.onnxtxt", classifier("1.0", R"("yes", "nay")"));
  CHECK(space.expect(1, "onnxfold verify m.onnx renamed.onnxtxt").says("its keys differ"));
}

TEST_CASE("maps go in and out as ONNX's test data has them") {
  const Workspace space;
  space.write("m.onnxtxt", cat(kHead, R"((map(string, float) x, map(int64, float) sparse)
      => (seq(map(int64, float)) y, int64[1,4] spread, float[1,2] dense) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "c", "a"]>(x)
    y = ai.onnx.ml.ZipMap<classlabels_int64s = [30, 10, 20]>(row)
    spread = ai.onnx.ml.CastMap<cast_to = "TO_INT64", map_form = "SPARSE", max_map = 4>(sparse)
    dense = ai.onnx.ml.CastMap(sparse) })"));
  space.expect(0, "onnxfold optimize m.onnxtxt -o m.onnx --no-verify");
  const auto pair = [](float a, float b) { return Tensor::of<float>({2}, {a, b}); };
  writeProto(space.path("input_0.pb"), sortedMap(Tensor::ofStrings({2}, {"b", "a"}), pair(1, 2)), ValueKind::Other,
             "x");
  writeProto(space.path("input_1.pb"), sortedMap(Tensor::list({3, 1}), pair(7, 5)), ValueKind::Other, "sparse");
  space.expect(0, "onnxfold run m.onnx --test-data . --output-dir . --output-format pb");
  const Datum maps = readProto(space.path("output_0.pb"), ValueKind::Other);
  CHECK((maps.keys() == Tensor::list({10, 20, 30})));
  CHECK((maps.values() == Tensor::of<float>({1, 3}, {0, 2, 1})));
  CHECK(readProto(space.path("output_1.pb"), ValueKind::Tensor).tensor.toInts() == Ints{0, 5, 0, 7});
  CHECK(readProto(space.path("output_2.pb"), ValueKind::Tensor).tensor.toInts() == Ints{5, 7});
  space.expect(0, "onnxfold check m.onnx --test-data .");
}

TEST_CASE("a map is generated from the vocabulary that reads it, and a tree's input around its thresholds") {
  const Workspace space;
  const auto tree = [](const char* weight) {
    return cat(kHead, R"((map(string, float) x) => (float[1,1] y) {
      row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "a"]>(x)
      y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0,0,0], nodes_nodeids = [0,1,2],
        nodes_modes = ["BRANCH_LEQ","LEAF","LEAF"], nodes_featureids = [1,0,0], nodes_values = [9000.0,0.0,0.0],
        nodes_truenodeids = [1,0,0], nodes_falsenodeids = [2,0,0], target_treeids = [0,0], target_nodeids = [1,2],
        target_ids = [0,0], target_weights = [1.0, )",
               weight, "]>(row) }");
  };
  space.write("a.onnxtxt", tree("2.0"));
  space.write("b.onnxtxt", tree("3.0"));
  space.expect(0, "onnxfold verify a.onnxtxt a.onnxtxt");
  space.expect(1, "onnxfold verify a.onnxtxt b.onnxtxt");
}

}  // namespace onnxfold
