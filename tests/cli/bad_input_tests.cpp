#include <algorithm>

#include "tests/cli/workspace.h"

namespace onnxfold {

TEST_CASE("a file that is no model gets one line with the cause, and OUT stays") {
  const Workspace space;
  const std::string model = space.read("model.onnx");
  space.write("empty.onnx", "");
  space.write("half.onnx", model.substr(0, model.size() / 2));
  space.write("page.onnx", "<!DOCTYPE html><html><body>404</body></html>");
  space.write("out.onnx", "the old model");
  const std::vector<std::string> before = space.files();
  for (const auto& [file, cause] : {std::pair{"missing.onnx", "such file"},
                                    {"empty.onnx", "is empty"},
                                    {"half.onnx", "cut off"},
                                    {"page.onnx", "HTML"}}) {
    for (const char* command :
         {"optimize -o out.onnx", "verify model.onnx", "run", "bench", "inspect", "diff model.onnx"}) {
      const Finished run = space.expect(2, cat("onnxfold ", command, ' ', file));
      INFO(command << ": " << run.err);
      CHECK(run.out.empty());
      CHECK(std::count(run.err.begin(), run.err.end(), '\n') == 1);
      CHECK(run.says(file));
      CHECK(run.says(cause));
    }
  }
  CHECK(space.read("out.onnx") == "the old model");
  CHECK(space.files() == before);
}

TEST_CASE("a wrong call says what is wrong and writes nothing") {
  const Workspace space;
  const std::string optimize = "optimize model.onnx -o out.onnx ";
  const std::vector<std::pair<std::string, std::string>> calls = {
      {"", "a command is missing"},
      {"optimise model.onnx", "did you mean 'optimize'"},
      {"model.onnx out.onnx", "onnxfold optimize model.onnx -o OUT"},
      {"optimize", "IN is missing"},
      {"optimize model.onnx", "-o OUT"},
      {"optimize model.onnx out.onnx", "goes after -o"},
      {optimize + "--no-verfy", "did you mean '--no-verify'"},
      {optimize + "--passes fold-pads", "did you mean 'fold-pad'"},
      {optimize + "--input-shape imge:1,3,32,32", "did you mean 'image'"},
      {optimize + "--test-shape imge:1,3,32,32", "did you mean 'image'"},
      {optimize + "--input-shape image:1,,3", "is not a shape"},
      {optimize + "--target onnxrumtime", "did you mean 'onnxruntime'"},
      {optimize + "--no-verify --require-verify", "exclude each other"},
      {optimize + "--report report.pdf", "must end in"},
      {optimize + "--report model.onnx/report.md", "report.md"},
      {optimize + "--max-growth much", "is not a size"},
      {optimize + "--rtol -1", "must not be negative"},
      {optimize + "--threads", "--threads needs a value"},
      {optimize + "--explain=no", "--explain takes no value"},
      {"run model.onnx --threads 0", "at least 1"},
      {"run model.onnx --input-range image:2..1", "ends below"},
      {"run model.onnx --isa mmx", "mmx"},
      {"bench model.onnx --runs 0", "at least 1"},
      {"bench model.onnx --max-slowdown 5", "two models"},
      {"check", "name a model"},
      {"check model.onnx --test-shape imge:1x3x32x32", "did you mean 'image'"},
      {"check model.onnx --input image=missing.npy", "missing.npy"},
      {"check model.onnx --isa mmx", "mmx"},
      {"check missing.onnx", "missing.onnx"},
      {"check model.onnx --max-slowdown 5", "needs --baseline"},
      {"check model.onnx --skip wieghts", "did you mean 'weights'"},
      {"example resnet50x -o out.onnx", "did you mean 'resnet-50'"},
  };
  for (const auto& [call, message] : calls) {
    const Finished run = space.expect(2, "onnxfold " + call);
    INFO(call << ": " << run.err);
    CHECK(contains(run.err, message));
    CHECK(run.out.empty());
  }
  CHECK(space.files() == std::vector<std::string>{"model.onnx"});
}

TEST_CASE("what cannot be done here has status 3") {
  const Workspace space;
  space.writeGraph("custom.onnxtxt", "(float[2] x) => (float[2] y) { y = custom.Mystery(x) }");
  CHECK(space.expect(3, "onnxfold run custom.onnxtxt").says("Mystery"));
  CHECK(space.expect(3, "onnxfold check custom.onnxtxt").says("Mystery"));
  CHECK(space.expect(3, "onnxfold run model.onnx --backend onnxruntime").says("ONNX Runtime was not found"));
  space.expect(0, "onnxfold check custom.onnxtxt --skip operators,run");
}

TEST_CASE("a write that fails leaves OUT alone") {
  const Workspace space;
  space.write("out.onnx", "the old model");
  CHECK(space.expect(2, "ulimit -f 64; onnxfold example inception -o out.onnx").says("out.onnx"));
  CHECK(space.read("out.onnx") == "the old model");
  CHECK(space.files() == std::vector<std::string>{"model.onnx", "out.onnx"});
  CHECK(space.expect(2, "onnxfold passes > /dev/full").says("standard output"));
}

TEST_CASE("Ctrl-C removes the temporary file and ends the process by that signal") {
  const Workspace space;
  space.write("out.onnx", "the old model");
  // Job control keeps SIGINT from being ignored in the background. --bench holds the result back from its commit.
  const Finished run = space.expect(0, R"(set -m
      onnxfold optimize model.onnx -o out.onnx --bench --runs 10000000 --threads 1 & tool=$!
      until compgen -G '.out.onnx*' >/dev/null || ! kill -0 $tool; do sleep 0.01; done
      set +m; kill -INT $tool; wait $tool; echo "status $?")");
  CHECK(run.says("status 130"));
  CHECK(space.read("out.onnx") == "the old model");
  CHECK(space.files() == std::vector<std::string>{"model.onnx", "out.onnx"});
}

}  // namespace onnxfold
