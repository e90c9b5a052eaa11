#include "io/data/data_file.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "io/data/npy.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::string_literals;

std::string npy(const std::string& type, const std::string& order, const std::string& shape, const std::string& data) {
  const std::string header = cat("{'descr': ", type, ", 'fortran_order': ", order, ", 'shape': ", shape, ", }\n");
  return cat("\x93NUMPY\1\0"s, static_cast<char>(header.size()), '\0', header, data);
}

}  // namespace

TEST_CASE(".npy is read in either order of axes and of bytes") {
  const Tensor wanted = Tensor::of<int16_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(decodeNpy(npy("'<i2'", "False", "(2, 3)", "\1\0\2\0\3\0\4\0\5\0\6\0"s)) == wanted);
  CHECK(decodeNpy(npy("'>i2'", "True", "(2L, 3L)", "\0\1\0\4\0\2\0\5\0\3\0\6"s)) == wanted);
  CHECK(bytesOf(decodeNpy(npy("'>c8'", "False", "()", "12345678"))) == "43218765");
  CHECK(decodeNpy(npy("'|S2'", "False", "(2,)", "a\0bc"s)).strings() == Strings{"a", "bc"});
  CHECK(decodeNpy(npy("'>U1'", "False", "(1,)", "\0\0\0\xe9"s)).strings() == Strings{"é"});
}

TEST_CASE("a bad .npy is refused") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"1,2,3", "not a NumPy"},
      {npy("'<f4'", "False", "(2,)", "1234"), "cut off"},
      {npy("'<f4'", "False", "(2,)", "").substr(0, 20), "cut off"},
      {npy("'<f4'", "False", "(-1,)", ""), "negative"},
      {npy("'<f4'", "False", "(4611686018427387904,)", ""), "overflow"},
      {npy("'<f4'", "False", "(a,)", ""), "malformed shape"},
      {npy("'|O'", "False", "(1,)", ""), "pickled"},
      {npy("[('a', '<f4')]", "False", "(1,)", ""), "structured"},
      {npy("'<M8[s]'", "False", "(1,)", ""), "no ONNX type"}};
  for (const auto& bad : cases) CHECK_THAT(errorOf([&] { decodeNpy(bad.first); }), ContainsSubstring(bad.second));
}

TEST_CASE("what is written as .npy reads back") {
  const Folder folder;
  for (const Tensor& tensor : {Tensor::scalar(ElementType::Float16, 1.5), Tensor::filled(ElementType::Bool, {2, 0}, 1),
                               Tensor::list({1, -2}), Tensor::ofStrings({3}, {"", "入力", "😀a"})}) {
    writeNpy(folder / "a.npy", tensor);
    CHECK(readNpy(folder / "a.npy") == tensor);
  }
  CHECK_THAT(errorOf([&] { writeNpy(folder / "b.npy", Tensor::scalar(ElementType::BFloat16, 1)); }),
             ContainsSubstring("NumPy has no type"));
  CHECK(folder.listing() == "a.npy");
}

TEST_CASE("a compressed .npz gives its arrays by name") {
  // From numpy.savez_compressed(x=numpy.arange(6, dtype="float32").reshape(2, 3), ids=numpy.array([7, 8])).
  const fs::path path = "tests/io/arrays.npz";
  CHECK(readNpzKeys(path) == Strings{"x", "ids"});
  CHECK(readNpz(path, "x") == Tensor::of<float>({2, 3}, {0, 1, 2, 3, 4, 5}));
  CHECK(readNpz(path, "ids") == Tensor::list({7, 8}));
  CHECK_THAT(errorOf([&] { readNpz(path, "X"); }), ContainsSubstring("has no array 'X'"));
  const Folder folder;
  CHECK_THAT(errorOf([&] { readNpzKeys(folder.write("cut.npz", readFile(path).substr(0, 100))); }),
             ContainsSubstring("cut off"));
}

TEST_CASE("tensors, sequences and optionals read back from .pb") {
  const Folder folder;
  const Tensor tensor = Tensor::list({1, 2});
  const Datum sequence = Datum::sequence(ElementType::Int64, {tensor, Tensor::list({})});
  const std::vector<std::pair<Datum, ValueKind>> cases = {{tensor, ValueKind::Tensor},
                                                          {sequence, ValueKind::Sequence},
                                                          {tensor, ValueKind::OptionalTensor},
                                                          {Datum(), ValueKind::OptionalTensor},
                                                          {sequence, ValueKind::OptionalSequence}};
  for (const auto& [datum, kind] : cases) {
    writeProto(folder / "a.pb", datum, kind, "name");
    std::string name;
    const Datum read = readProto(folder / "a.pb", kind, &name);
    CHECK((name == "name" && read.kind == datum.kind && read.tensor == datum.tensor && read.items == datum.items));
  }
}

}  // namespace onnxfold::test
