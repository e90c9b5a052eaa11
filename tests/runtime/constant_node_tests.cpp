#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "core/base/checked.h"
#include "core/base/error.h"
#include "runtime/plan/constant_node.h"

using namespace onnxfold;

namespace {

/// Each element is its own index.
Tensor counting(const Shape& shape) {
  Ints values(elementCount(shape));
  std::iota(values.begin(), values.end(), 0);
  return Tensor::ofInts(ElementType::Float, shape, values);
}

std::vector<Datum> split(const Tensor& whole, int64_t axis, const Ints& sizes) {
  Graph graph;
  Attributes attributes;
  attributes.setInt("axis", axis);
  const Operands operands = {&graph.addInput("whole", {}), &graph.addInput("sizes", {})};
  const Node& node = graph.add(Node::create(Op::Split, 18, operands, attributes, sizes.size()));
  const std::vector<Datum> inputs = {whole, Tensor::of({std::ssize(sizes)}, sizes)};
  return computeConstantNode(node, inputs);
}

}  // namespace

TEST_CASE("the parts of a split weight take no memory until they are read") {
  const std::vector<Datum> parts = split(counting({2, 50, 300}), -2, {20, 0, 20, 10});
  REQUIRE(parts.size() == 4);
  CHECK(parts[1].tensor.shape() == Shape{2, 0, 300});
  CHECK(parts[0].tensor.sampleHash() != parts[2].tensor.sampleHash());

  const Tensor& third = parts[2].tensor;
  CHECK(third.isDeferred());
  CHECK(third.shape() == Shape{2, 20, 300});
  Ints expected(12'000);
  std::iota(expected.begin(), expected.begin() + 6000, 6000);
  std::iota(expected.begin() + 6000, expected.end(), 21'000);
  CHECK(third.toInts() == expected);
}

TEST_CASE("a weight is cut into very many parts in one pass") {
  const std::vector<Datum> parts = split(counting({5000, 100}), 1, Ints(100, 1));
  REQUIRE(parts.size() == 100);
  CHECK_FALSE(parts[99].tensor.isDeferred());
  CHECK(parts[99].tensor.doubleAt(1) == 199);
}

TEST_CASE("sizes that do not fit a split weight are refused before a part is read") {
  CHECK_THROWS_AS(split(counting({100, 100}), 0, {50, 51}), Error);
  CHECK_THROWS_AS(split(counting({100, 100}), 0, {101, -1}), Error);
}
