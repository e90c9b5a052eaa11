#include <cmath>

#include "core/base/checked.h"
#include "io/onnx/model_file.h"
#include "tests/differential/witness.h"

namespace onnxfold::test {
namespace {

constexpr int64_t kHeads = 2, kHeadSize = 4, kWidth = kHeads * kHeadSize;

enum class Mask { None, Padding, Bias, Flags };

struct Layer {
  Mask mask;
  /// What a hidden key's score is moved by, or set to.
  double hidden;
  bool hasCache;
};

Tensor noise(Random& random, const Shape& shape) {
  std::vector<double> values(elementCount(shape));
  for (double& value : values) value = random.uniform(-1, 1);
  return Tensor::ofDoubles(ElementType::Float, shape, values);
}

std::string maskInput(Mask mask) {
  switch (mask) {
    case Mask::Padding: return ", int64[B,T] mask";
    case Mask::Bias: return ", float[B,1,S,T] mask";
    case Mask::Flags: return ", bool[B,1,S,T] mask";
    default: return "";
  }
}

std::string masking(Mask mask) {
  switch (mask) {
    case Mask::Padding:
      return R"(wide = Unsqueeze(mask, middle)  seen = Cast<to = 1>(wide)  unseen = Sub(one, seen)
                bias = Mul(unseen, hidden)  masked = Add(scaled, bias))";
    case Mask::Bias: return "masked = Add(scaled, mask)";
    case Mask::Flags: return "masked = Where(mask, scaled, hidden)";
    default: return "masked = Identity(scaled)";
  }
}

Model modelOf(const Layer& layer, Random& random) {
  std::string nodes;
  for (const char* name : {"q", "k", "v"}) {
    nodes += cat(name, "Rows = MatMul(x, ", name, "Weight)  ", name, "Split = Reshape(", name, "Rows, heads)  ", name,
                 " = Transpose<perm = [0, 2, 1, 3]>(", name, "Split)\n");
  }
  nodes += layer.hasCache ? "keys = Concat<axis = 2>(pastKeys, k)  values = Concat<axis = 2>(pastValues, v)\n"
                          : "keys = Identity(k)  values = Identity(v)\n";
  nodes += cat("turned = Transpose<perm = [0, 1, 3, 2]>(keys)  scores = MatMul(q, turned)\n",
               pick(random, {"scaled = Div(scores, two)\n", "scaled = Mul(scores, half)\n"}), masking(layer.mask),
               R"(
      weights = Softmax<axis = -1>(masked)  mixed = MatMul(weights, values)
      back = Transpose<perm = [0, 2, 1, 3]>(mixed)  y = Reshape(back, rows))");
  Model model = parseModel(
      cat(R"(<ir_version: 11, opset_import: ["" : )", pick(random, {17, 23, 23, 24}), "]>",
          "g (float[B,S,8] x, float[8,8] qWeight, float[8,8] kWeight, float[8,8] vWeight, float hidden",
          maskInput(layer.mask), layer.hasCache ? ", float[B,2,P,4] pastKeys, float[B,2,P,4] pastValues" : "",
          ") => (float[B,S,8] y", layer.hasCache ? ", float[B,2,?,4] keys, float[B,2,?,4] values" : "",
          R"() <int64[4] heads = {0, 0, 2, 4}, int64[3] rows = {0, 0, 8}, int64[2] middle = {1, 2},
            float one = {1}, float two = {2}, float half = {0.5}> {)",
          nodes, "}"));
  Graph& graph = *model.graph;
  graph.freeze(*graph.inputs()[4], Tensor::scalar(ElementType::Float, layer.hidden));
  for (size_t i = 3; i >= 1; --i) graph.freeze(*graph.inputs()[i], noise(random, {kWidth, kWidth}));
  return model;
}

/// Entry b of the batch has `padding[b]` hidden keys on its left, and a query sees no later key.
Tensor maskFor(const Layer& layer, const Ints& padding, int64_t steps, int64_t past) {
  const int64_t batch = std::ssize(padding), keys = past + steps, rows = layer.mask == Mask::Padding ? 1 : steps;
  std::vector<double> values;
  for (const int64_t start : padding) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t key = 0; key < keys; ++key) {
        const bool isSeen = key >= start && key < keys - rows + 1 + row;
        values.push_back(layer.mask != Mask::Bias ? isSeen : isSeen ? 0 : layer.hidden);
      }
    }
  }
  if (layer.mask == Mask::Padding) return Tensor::ofDoubles(ElementType::Int64, {batch, keys}, values);
  return Tensor::ofDoubles(layer.mask == Mask::Bias ? ElementType::Float : ElementType::Bool, {batch, 1, steps, keys},
                           values);
}

Feed feedFor(const Layer& layer, const Ints& padding, int64_t steps, int64_t past, Random& random) {
  const int64_t batch = std::ssize(padding);
  Feed feed = {{"x", noise(random, {batch, steps, kWidth})}};
  if (layer.mask != Mask::None) feed["mask"] = maskFor(layer, padding, steps, layer.hasCache ? past : 0);
  if (!layer.hasCache) return feed;
  for (const char* name : {"pastKeys", "pastValues"}) feed[name] = noise(random, {batch, kHeads, past, kHeadSize});
  return feed;
}

}  // namespace

Trial attentionTrial(Random& random) {
  const Layer layer{pick(random, {Mask::None, Mask::Padding, Mask::Padding, Mask::Bias, Mask::Flags}),
                    pick(random, {lowestValue(ElementType::Float), lowestValue(ElementType::Float), -1e30, -HUGE_VAL}),
                    random.chance(0.5)};
  Trial trial{.model = modelOf(layer, random), .origin = "attention"};
  constexpr int64_t kAll = 100;
  trial.feeds = {feedFor(layer, {0, 0}, 3, 2, random),    feedFor(layer, {0, 2, 3}, 4, 1, random),
                 feedFor(layer, {kAll, 0}, 2, 3, random), feedFor(layer, {1, 0}, 3, 0, random),
                 feedFor(layer, {1}, 1, 4, random),       feedFor(layer, {}, 3, 2, random)};
  return trial;
}

}  // namespace onnxfold::test
