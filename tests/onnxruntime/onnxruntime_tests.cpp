#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>

#include "core/tensor/map.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace

TEST_CASE("ONNX Runtime is found in the active environment, or where the user says") {
  const Folder folder;
  const fs::path packaged =
      folder.write("env/lib/python3.12/site-packages/onnxruntime/capi/libonnxruntime.so.1.20.0", "");
  const fs::path own = folder.write("own/libonnxruntime.so", "");
  const Variable environment("VIRTUAL_ENV", folder / "env");
  const auto foundWith = [](const fs::path& given) {
    const Variable variable("ONNXFOLD_ONNXRUNTIME", given);
    return findOnnxRuntime().value_or("none");
  };
  CHECK(foundWith("") == packaged);
  CHECK(foundWith(own) == own);
  CHECK(foundWith(folder / "own") == own);
  CHECK(foundWith(folder / "missing") == "none");
}

TEST_CASE("ONNX Runtime is found in lib64, and behind a shim that starts Python") {
  const Folder folder;
  const Variable given("ONNXFOLD_ONNXRUNTIME", ""), conda("CONDA_PREFIX", "");
  for (const char* name :
       {"a/lib64/python3.13/site-packages/onnxruntime/capi/libonnxruntime.so.1.20.0", "b/lib64/libonnxruntime.so.1"}) {
    const fs::path library = folder.write(name, "");
    const Variable environment("VIRTUAL_ENV", folder / std::string(name, 1));
    CHECK(findOnnxRuntime() == library);
  }

  const fs::path library = folder.write("pyenv/versions/3.12/onnxruntime/capi/libonnxruntime.so.1.20.0", "");
  folder.write("pyenv/versions/3.12/onnxruntime/__init__.py", "raise SystemExit('it must not be imported')");
  const std::string path = std::getenv("PATH");
  const fs::path shim =
      folder.write("pyenv/shims/python3", cat("#!/bin/sh\nPATH='", path, "' PYTHONPATH='",
                                              (folder / "pyenv/versions/3.12").string(), "' exec python3 \"$@\"\n"));
  fs::permissions(shim, fs::perms::owner_all);
  const Variable environment("VIRTUAL_ENV", ""), shims("PATH", shim.parent_path());
  CHECK(findOnnxRuntime() == library);
}

TEST_CASE("maps pass through ONNX Runtime") {
  Model model = parseModel(R"(<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
    g (map(string, float) x) => (seq(map(string, float)) y) {
      row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "c", "a"]>(x)
      y = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "x", "y"]>(row) })");
  const Folder folder;
  saveModel(model, folder / "m.onnx");
  const Feed feed = {{"x", sortedMap(Tensor::ofStrings({2}, {"b", "a"}), Tensor::of<float>({2}, {1, 2}))}};
  const Datum maps = makeOnnxRuntimeRunner(model, {.threads = 1, .modelPath = folder / "m.onnx"})->run(feed).at(0);
  CHECK(maps.keys().strings() == Strings{"x", "y", "z"});
  CHECK(maps.values() == Tensor::of<float>({1, 3}, {0, 2, 1}));
}

TEST_CASE("tensors, strings, sequences and optionals pass through ONNX Runtime") {
  Model model = modelOf(R"(g (float[N] x, string[2] words, seq(int64[1]) list)
      => (float[N] y, string[4] twice, seq(int64[1]) longer, optional(float[1]) none) <int64[1] c = {9}> {
    y = Neg(x)
    twice = Concat<axis = 0>(words, words)
    longer = SequenceInsert(list, c)
    none = Optional<type: type_proto = float[1]>() })");
  const Folder folder;
  saveModel(model, folder / "m.onnx");
  const auto runner = makeOnnxRuntimeRunner(model, {.threads = 1, .modelPath = folder / "m.onnx"});
  Feed feed = {{"x", Tensor::of<float>({2}, {1, -2})},
               {"words", Tensor::ofStrings({2}, {"", "é"})},
               {"list", Datum::sequence(ElementType::Int64, {Tensor::list({7})})}};
  const std::vector<Datum> outputs = runner->run(feed);
  REQUIRE(outputs.size() == 4);
  CHECK(outputs[0].tensor == Tensor::of<float>({2}, {-1, 2}));
  CHECK(outputs[1].tensor.strings() == Strings{"", "é", "", "é"});
  CHECK(outputs[2].items == std::vector{Tensor::list({7}), Tensor::list({9})});
  CHECK(outputs[3].isNone());
  feed["x"] = Tensor::list({1});
  CHECK_THAT(errorOf([&] { runner->run(feed); }), Catch::Matchers::StartsWith("2: ONNX Runtime"));
}

}  // namespace onnxfold::test
