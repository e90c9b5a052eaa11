#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "core/base/checked.h"
#include "core/base/error.h"
#include "runtime/reference/constant_node.h"

using namespace onnxfold;

namespace {

struct StandInFile final : ByteSource {
  void release(std::span<const std::byte> /*range*/) const override {}

  Tensor contents;
};

/// A weight as from a file. Its elements count from 0, and start again after `period`.
Tensor counting(const Shape& shape, int64_t period = INT64_MAX) {
  Ints values(elementCount(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i % period;
  const auto file = std::make_shared<StandInFile>();
  file->contents = Tensor::ofInts(ElementType::Float, shape, values);
  return Tensor::borrowing(ElementType::Float, shape, file->contents.bytes(), file);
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
  CHECK(third.isLazy());
  CHECK(third.shape() == Shape{2, 20, 300});
  Ints expected(12'000);
  std::iota(expected.begin(), expected.begin() + 6000, 6000);
  std::iota(expected.begin() + 6000, expected.end(), 21'000);
  CHECK(third.toInts() == expected);
}

TEST_CASE("equal parts of a weight can be found by their hashes") {
  const std::vector<Datum> parts = split(counting({20'000}, 10'000), 0, {10'000, 10'000});
  CHECK(parts[0].tensor.isLazy());
  CHECK(parts[0].tensor.sampleHash() == parts[1].tensor.sampleHash());
  CHECK(parts[0].tensor == parts[1].tensor);
}

TEST_CASE("a weight is cut into very many parts in one pass") {
  const std::vector<Datum> parts = split(counting({5000, 100}), 1, Ints(100, 1));
  REQUIRE(parts.size() == 100);
  CHECK_FALSE(parts[99].tensor.isLazy());
  CHECK(parts[99].tensor.doubleAt(1) == 199);
}

TEST_CASE("sizes that do not fit a split weight are refused before a part is read") {
  CHECK_THROWS_AS(split(counting({100, 100}), 0, {50, 51}), Error);
  CHECK_THROWS_AS(split(counting({100, 100}), 0, {101, -1}), Error);
}
