#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstring>

#include "core/base/checked.h"
#include "core/base/lru_cache.h"
#include "core/tensor/convert.h"
#include "core/tensor/transform.h"

using namespace onnxfold;

namespace {

/// A lazy tensor that counts how often it is computed.
Tensor countedSevens(int64_t size, int& runs) {
  return Tensor::lazy(ElementType::UInt8, {size}, {}, [&runs](std::span<const Tensor>, std::span<std::byte> out) {
    ++runs;
    std::memset(out.data(), 7, out.size());
  });
}

}  // namespace

TEST_CASE("every small float survives decoding and encoding") {
  for (const ElementType type :
       {ElementType::Float16, ElementType::BFloat16, ElementType::Float8E4M3FN, ElementType::Float8E4M3FNUZ,
        ElementType::Float8E5M2, ElementType::Float8E5M2FNUZ, ElementType::Float4E2M1, ElementType::Float8E8M0,
        ElementType::Float6E2M3, ElementType::Float6E3M2}) {
    int changed = 0;
    double highest = 0;
    for (int bits = 0; bits < 1 << bitWidth(type); ++bits) {
      const float value = decodeSmallFloat(type, bits);
      if (std::isfinite(value)) highest = std::fmax(highest, value);
      if (!std::isnan(value) &&
          (encodeSmallFloat(type, value, false) != bits || (std::isfinite(value) && roundTo(type, value) != value)))
        ++changed;
    }
    CAPTURE(std::string(typeName(type)));
    CHECK(changed == 0);
    CHECK(highest == highestValue(type));
  }
}

TEST_CASE("small floats round to even and overflow as their format asks") {
  CHECK(roundTo(ElementType::Float16, 2049) == 2048);
  CHECK(roundTo(ElementType::Float16, 2051) == 2052);
  CHECK(roundTo(ElementType::Float16, 0x1p-25) == 0);
  CHECK(roundTo(ElementType::Float16, 0x1.1p-25) == 0x1p-24);
  CHECK(std::isinf(roundTo(ElementType::Float16, 65520)));
  CHECK(roundTo(ElementType::Float8E4M3FN, 1e6) == 448);
  CHECK(encodeSmallFloat(ElementType::Float8E4M3FN, 1e6, false) == 0x7f);
  CHECK(encodeSmallFloat(ElementType::Float8E4M3FNUZ, -0.0) == 0);
}

TEST_CASE("4-bit integers are packed low bits first") {
  const Tensor tensor = Tensor::ofInts(ElementType::Int4, {3}, Ints{-8, 7, -1});
  REQUIRE(tensor.byteSize() == 2);
  CHECK(tensor.bytes()[0] == std::byte{0x78});
  CHECK(tensor.bytes()[1] == std::byte{0x0f});
  CHECK(tensor.toInts() == Ints{-8, 7, -1});
}

TEST_CASE("a type holds another only if no value is lost") {
  CHECK(holdsAllValuesOf(ElementType::Float, ElementType::Int16));
  CHECK(holdsAllValuesOf(ElementType::Int16, ElementType::UInt8));
  CHECK_FALSE(holdsAllValuesOf(ElementType::Float, ElementType::Int32));
  CHECK_FALSE(holdsAllValuesOf(ElementType::BFloat16, ElementType::Float16));
  CHECK_FALSE(holdsAllValuesOf(ElementType::UInt64, ElementType::Int8));
}

TEST_CASE("a large lazy tensor is computed only when it is read, and keeps nothing unless asked") {
  int runs = 0;
  const Tensor tensor = countedSevens(1 << 20, runs);
  CHECK(runs == 0);
  CHECK(tensor.materialized().intAt(5) == 7);
  CHECK(tensor.isLazy());
  CHECK(tensor.intAt(0) + tensor.intAt(1) == 14);
  CHECK(runs == 2);
}

TEST_CASE("a lazy tensor with many readers is not computed for each") {
  int runs = 0;
  const Tensor shared = countedSevens(1 << 16, runs);
  SECTION("lazy readers that are made and read one at a time") {
    for (int reader = 0; reader < 200; ++reader) CHECK(converted(shared, ElementType::Int16).intAt(reader) == 7);
    CHECK(runs <= 8);
  }
  SECTION("lazy readers that are all made first") {
    std::vector<Tensor> readers(20);
    for (Tensor& reader : readers) reader = converted(shared, ElementType::Int16);
    for (const Tensor& reader : readers) CHECK(reader.intAt(0) == 7);
    CHECK(runs == 1);
  }
  SECTION("other readers") {
    for (int reader = 0; reader < 200; ++reader) CHECK(shared.materialized().intAt(reader) == 7);
    CHECK(runs <= 8);
  }
  CHECK(shared.reshaped({256, 256}).materialized().shape() == Shape{256, 256});
  CHECK(shared.isLazy());
}

TEST_CASE("a layer's large lazy tensors that are read in turn do not keep evicting each other") {
  int runs = 0;
  std::array<Tensor, 5> weights;
  for (Tensor& weight : weights) weight = countedSevens(20 << 20, runs);
  for (int round = 0; round < 100; ++round) {
    for (const Tensor& weight : weights) CHECK(weight.materialized().intAt(round) == 7);
  }
  CHECK(runs <= 5 * 12);
}

TEST_CASE("a small part does not keep a large buffer alive") {
  const Tensor buffer = Tensor::of({100, 1000}, std::vector<float>(100'000, 3));
  CHECK_FALSE(sliced(buffer, 0, 0, 10).isLazy());
  CHECK_FALSE(sliced(transposed(buffer, {1, 0}), 1, 0, 10).isLazy());
  CHECK(sliced(buffer, 0, 0, 90).isLazy());
}

TEST_CASE("the cached result of a lazy tensor goes with that tensor") {
  int runs = 0;
  Tensor tensor = countedSevens(1 << 16, runs);
  for (int reader = 0; reader < 100; ++reader) tensor.materialized();
  const std::weak_ptr<void> result = lazyTensorCache().find(tensor.identity());
  CHECK_FALSE(result.expired());
  tensor = {};
  CHECK(result.expired());
}

TEST_CASE("weights are transposed, joined and scaled") {
  const Tensor matrix = Tensor::of({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK(transposed(matrix, {1, 0}).toInts() == Ints{1, 4, 2, 5, 3, 6});
  CHECK(concatenated({matrix, matrix}, 1).toInts() == Ints{1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6});
  CHECK(scaled(matrix, Tensor::of({2, 1}, std::vector<float>{2, -1})).toInts() == Ints{2, 4, 6, -4, -5, -6});
  CHECK(scaled(converted(matrix, ElementType::Float16), Tensor::of({3}, std::vector<double>{1, 0, 2})).toInts() ==
        Ints{1, 0, 6, 4, 0, 12});
}

TEST_CASE("sizes are checked before memory is taken") {
  CHECK_THROWS_AS(elementCount(Ints{int64_t{1} << 62, 4}), Error);
  CHECK_THROWS_AS(elementCount(Ints{-4, -4}), Error);
  CHECK_THROWS_AS(allocateElements(ElementType::Float, {1'000'000, 1'000'000}), Error);
}

TEST_CASE("lazy tensors that share their inputs are computed a bounded number of times") {
  int runs = 0;
  Tensor tensor = Tensor::filled(ElementType::Float, {5000}, 1);
  for (int level = 0; level < 8; ++level) {
    tensor = Tensor::lazy(ElementType::Float, {5000}, {tensor, tensor, tensor, tensor},
                          [&runs](std::span<const Tensor> sources, std::span<std::byte> out) {
                            ++runs;
                            std::ranges::copy(sources[0].bytes(), out.begin());
                          });
  }
  CHECK(tensor.doubleAt(4999) == 1);
  CHECK(runs < 200);
}

TEST_CASE("text from a model cannot steer a terminal") {
  CHECK(printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
  CHECK(printable("入力 é") == "入力 é");
  CHECK(printable("\xff\xc2\x9b") == "\\xff\\xc2\\x9b");
  CHECK(didYouMean("fold-pads", {"fold-pad", "layout"}) == "; did you mean 'fold-pad'?");
  CHECK(didYouMean("zzz", {"fold-pad"}).empty());
}

TEST_CASE("a lazy tensor of many inputs that share nothing stays lazy") {
  std::vector<Tensor> parts(100);
  for (Tensor& part : parts) part = Tensor::filled(ElementType::Float, {5000}, 1);
  CHECK(concatenated(parts, 0).isLazy());
}
