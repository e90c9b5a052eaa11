#include "io/data/data_file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {

TEST_CASE("check reports every problem of every model in a folder") {
  const Workspace space;
  space.writeGraph("m/good.onnxtxt", "(float[2] x) => (float[2] y) <float low = {-inf}> { y = Max(x, low) }");
  space.writeGraph(
      "m/deep/weights.onnxtxt",
      "(float[2] x) => (float[2] y) <float[2] a = {nan, 1}, float[2] b = {inf, 1}> { t = Add(x, a) y = Mul(t, b) }");
  space.writeGraph("m/shapes.onnxtxt", "(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }");
  space.writeGraph("m/spec.onnxtxt", "(float[2] x) => (float[2] y) { y = Relu<size = 1>(x) }");
  space.write("m/empty.onnx", "");
  space.write("m/.cache/hidden.onnx", "");
  space.expect(0,
               "onnxfold example inception -o net.onnx && onnxfold optimize net.onnx -o m/lost.onnx --no-verify "
               "--external-data always && rm m/lost.onnx.data");
  const Finished run = space.expect(1, "onnxfold check m --report junit.xml");
  INFO(run.out);
  for (const char* text : {"5 of 6 models failed", "Add 't': the weight 'a' has 1 NaN", "Mul 'y': the weight 'b'",
                           "size", "is empty", "lost.onnx.data", "Remedy:"}) {
    CHECK(run.says(text));
  }
  const std::string junit = space.read("junit.xml");
  CHECK(contains(junit, R"(<testsuite name="m/good.onnxtxt" tests="6" failures="0")"));
  CHECK(contains(junit, R"(<testsuite name="m/shapes.onnxtxt" tests="6" failures="1" errors="0" skipped="1")"));
}

TEST_CASE("one fault does not hide the next") {
  const Workspace space;
  space.writeGraph("m.onnxtxt",
                   "(float[2,4] x, float[3] z) => (float[2,4] b, float[2] c) { a = Relu<size = 1>(x) b = Add(a, z) c = "
                   "MatMul(x, z) }");
  const Finished run = space.expect(1, "onnxfold check m.onnxtxt");
  for (const char* node : {"'a': ", "'b': ", "'c': "}) CHECK(run.says(node));
}

TEST_CASE("each gate passes at its limit and fails beyond it") {
  const Workspace space;
  space.expect(
      0, "onnxfold optimize model.onnx -o small.onnx && onnxfold optimize model.onnx -o fixed.onnx --dim batch=1");
  space.writeGraph("relu.onnxtxt", "(float[32] x) => (float[32] y) { y = Relu(x) }");
  space.writeGraph("abs.onnxtxt", "(float[32] x) => (float[32] y) { y = Abs(x) }");
  const size_t bytes = space.read("model.onnx").size();
  struct Gate {
    std::string passes, fails, message;
  };
  const std::vector<Gate> gates = {
      {"relu.onnxtxt --allow-ops Relu,Add", "abs.onnxtxt --allow-ops Relu,Add", "Abs 'y': Abs is not allowed"},
      {"small.onnx --deny-ops Pad", "model.onnx --deny-ops Pad", "Pad 'padded' and 1 more"},
      {"model.onnx --allow-domains ai.onnx", "model.onnx --allow-domains com.microsoft", "'ai.onnx' is not allowed"},
      {"model.onnx --min-opset 18", "model.onnx --min-opset 19", "below 19"},
      {"model.onnx --max-opset 18", "model.onnx --max-opset 17", "above 17"},
      {cat("model.onnx --max-size ", bytes), cat("model.onnx --max-size ", bytes - 1), "1 B over"},
      {"model.onnx --max-nodes 15", "model.onnx --max-nodes 14", "over the limit of 14"},
      {"fixed.onnx --static-shapes", "model.onnx --static-shapes", "float[batch,3,32,32]"},
      {"small.onnx --optimized", "model.onnx --optimized", "fold-pad"},
      {"small.onnx --baseline model.onnx", "abs.onnxtxt --baseline relu.onnxtxt", "the output 'y' differs"},
      {"small.onnx --baseline .", "relu.onnxtxt --baseline model.onnx", "image"},
  };
  for (const Gate& gate : gates) {
    space.expect(0, "onnxfold check " + gate.passes);
    const Finished run = space.expect(1, "onnxfold check " + gate.fails);
    INFO(run.out);
    CHECK(run.says(gate.message));
  }
}

TEST_CASE("the latency gate fails a model that does thousands of times the work") {
  const Workspace space;
  space.writeGraph("fast.onnxtxt", "(float[1] x) => (float[1] y) { y = Abs(x) }");
  space.writeGraph(
      "slow.onnxtxt",
      "(float[1] x) => (float[1] y) <int64[1] n = {2000000}> { e = Expand(x, n) a = Abs(e) y = ReduceMax(a) }");
  CHECK(space.expect(1, "onnxfold check slow.onnxtxt --baseline fast.onnxtxt --max-slowdown 5% --runs 21")
            .says("the latency is"));
  space.expect(0, "onnxfold check fast.onnxtxt --baseline slow.onnxtxt --max-slowdown 5% --runs 21");
  space.expect(1, "onnxfold bench fast.onnxtxt slow.onnxtxt --max-slowdown 5 --runs 21");
}

TEST_CASE("check compares an ONNX test data set") {
  const Workspace space;
  space.writeGraph("relu.onnxtxt", "(float[2] x) => (float[2] y) { y = Relu(x) }");
  writeProto(space.path("input_0.pb"), Tensor::of<float>({2}, {-1, 2}), ValueKind::Tensor, "x");
  CHECK(space.expect(1, "onnxfold check relu.onnxtxt --test-data .").says("output_0.pb is missing"));
  writeProto(space.path("output_0.pb"), Tensor::of<float>({2}, {0, 2}), ValueKind::Tensor, "y");
  space.expect(0, "onnxfold check relu.onnxtxt --test-data .");
  writeProto(space.path("output_0.pb"), Tensor::of<float>({2}, {0, 2.5}), ValueKind::Tensor, "y");
  CHECK(space.expect(1, "onnxfold check relu.onnxtxt --test-data .").says("differs by up to 0.5"));
  space.expect(0, "onnxfold check relu.onnxtxt --test-data . --atol 0.6");
}

TEST_CASE("onnxfold.toml holds flags, and the command line wins") {
  const Workspace space;
  space.write("onnxfold.toml",
              "\xef\xbb\xbf[check]\r\nmodels = [\"model.onnx\"]\r\nmax-nodes = 3\r\nstatic_shapes = false\r\n"
              "test-shape = [\"image:2x3x32x32\", \"tokens:1x8\"]\r\n");
  CHECK(space.expect(1, "onnxfold check").says("over the limit of 3"));
  space.expect(0, "onnxfold check --max-nodes 15");
  space.expect(0, "onnxfold check model.onnx --no-config");
  CHECK(space.expect(1, "mkdir sub && cd sub && onnxfold check --config ../onnxfold.toml").says("../model.onnx"));

  for (const auto& [text, message] : {std::pair{"max-node = 3", "did you mean 'max-nodes'"},
                                      {"max-size = \"big\"", "is not a size"},
                                      {"key = 'é' é", "expected a comment or whitespace"},
                                      {"[.", "expected bare key"},
                                      {"optimized = 1", "true or false"},
                                      {"max-nodes = [1, 2]", "one value"},
                                      {"max-nodes = = 3", ""}}) {
    space.write("onnxfold.toml", cat("[check]\n", text));
    const Finished run = space.expect(2, "onnxfold check model.onnx");
    CHECK(run.says("onnxfold.toml: line 2"));
    CHECK(run.says(message));
  }
}

TEST_CASE("a baseline is found however the model's path is spelled, and a missing one is reported") {
  const Workspace space;
  space.writeGraph("models/cv/m.onnxtxt", "(float[32] x) => (float[32] y) { y = Abs(x) }");
  space.writeGraph(".base/models/cv/m.onnxtxt", "(float[32] x) => (float[32] y) { y = Relu(x) }");
  for (const char* path : {"$PWD/models", "$PWD/models/cv/m.onnxtxt", "models/cv/m.onnxtxt"}) {
    CHECK(space.expect(1, cat("onnxfold check ", path, " --baseline .base")).says("'y' differs"));
  }
  CHECK(space.expect(2, "onnxfold check model.onnx --baseline .base").says("no model has a baseline"));
  space.write(".base/models/cv/m.onnxtxt", space.read("models/cv/m.onnxtxt"));
  CHECK(space.expect(0, "onnxfold check models model.onnx --baseline .base")
            .says("not compared with a baseline: there is no .base/model.onnx"));
}

TEST_CASE("check refuses names that fit no model") {
  const Workspace space;
  space.writeGraph("relu.onnxtxt", "(float[2] x) => (float[2] result) { result = Relu(x) }");
  space.write("onnxfold.toml", "test-shape = [\"tokens:1x8\"]\ndeny-ops = [\"loop\"]");
  const std::string both = "onnxfold check model.onnx relu.onnxtxt ";
  CHECK(space.expect(0, both).says("did you mean 'Loop'"));
  for (const auto& [flags, meant] : {std::pair{"--deny-ops relu", "Relu"},
                                     {"--deny-ops NonZeor", "NonZero"},
                                     {"--test-shape imgae:1x3x32x32", "image"},
                                     {"--input-range imag:0..1", "image"},
                                     {"--atol reslt:1", "result"}}) {
    CHECK(space.expect(2, both + flags).says(cat("did you mean '", meant, "'")));
  }
  space.expect(0, both + "--deny-ops Selu,MyOwnKernel --atol result:1 --input-range x:0..1");
}

TEST_CASE("check follows links to folders, each once") {
  const Workspace space;
  space.write("m/real/a.onnx", space.read("model.onnx"));
  space.write("elsewhere/b.onnx", "");
  space.expect(0,
               "ln -s ../elsewhere m/link && ln -s ../elsewhere m/twice && ln -s real m/alias && ln -s .. m/real/up");
  const Finished run = space.expect(1, "onnxfold check m");
  for (const char* text : {"1 of 2 models failed", "m/link/b.onnx", "m/real/a.onnx"}) CHECK(run.says(text));
}

TEST_CASE("each model takes the inputs that are its own") {
  const Workspace space;
  space.writeGraph("ci/a.onnxtxt", "(float[n] x) => (float[n] y) { y = Log(x) }");
  space.writeGraph("ci/z.onnxtxt", "(float[2] p, float[2] q) => (float[2] y) { y = Add(p, q) }");
  writeNpy(space.path("ci/x.npy"), Tensor::of<float>({2}, {1, 2}));
  writeNpy(space.path("ci/negative.npy"), Tensor::of<float>({2}, {-1, -2}));
  space.expect(0, "onnxfold check ci --input x=ci/x.npy");
  CHECK(space.expect(2, "onnxfold check ci --input w=ci/x.npy").says("no model has an input 'w'"));
  space.write("ci/gates.toml", R"(input = ["x=negative.npy"])");
  CHECK(space.expect(1, "onnxfold check ci --config ci/gates.toml").says("NaN or infinite (ci/negative.npy)"));
  const Finished run = space.expect(1, "onnxfold check ci --test-shape 4 --input-range x:1..2");
  CHECK(run.says("1 of 2 models failed"));
  CHECK(run.says("say which input is meant"));
}

TEST_CASE("a report never replaces a model") {
  const Workspace space;
  space.write("m.json", space.read("model.onnx"));
  for (const char* words : {"check m.json --report ./m.json", "check model.onnx --baseline m.json --report m.json",
                            "verify model.onnx m.json --report m.json", "bench m.json --trace $PWD/m.json",
                            "optimize model.onnx -o new.json --report ./new.json"}) {
    CHECK(space.expect(2, cat("onnxfold ", words)).says("would overwrite the model"));
  }
  CHECK(space.read("m.json") == space.read("model.onnx"));
}

TEST_CASE("check does not offer optimize for a missing import") {
  const Workspace space;
  space.writeGraph("m.onnxtxt", "(float[2] x) => (float[2] y) { y = my.domain.Twice(x) }");
  const Finished finished = space.expect(1, "onnxfold check m.onnxtxt");
  CHECK(finished.says("opset_import"));
  CHECK(!finished.says("onnxfold optimize"));
}

TEST_CASE("the GitHub action builds only without a package or an onnxfold on the PATH, under a key for its sources") {
  const Workspace space;
  const std::string setUp =
      " RUNNER_TEMP=$PWD GITHUB_ACTION_PATH=action GITHUB_OUTPUT=/dev/stdout $ROOT/scripts/lib/action-setup.sh | cat";
  const auto outputs = [&](const char* variables) { return space.run(variables + setUp).out; };
  CHECK(outputs("") == "command=" ONNXFOLD_BIN "/onnxfold\n");
  space.write("action/main.cpp", "one");
  const std::string first = outputs("PATH=/usr/bin:/bin");
  CHECK(first.starts_with("cache-key="));
  CHECK(outputs("PATH=/usr/bin:/bin") == first);
  space.write("action/main.cpp", "two");
  CHECK(outputs("PATH=/usr/bin:/bin") != first);

  space.write("cut.tar.gz", "");
  CHECK(contains(outputs("INPUT_PACKAGE='*.whl'"), "must name one file, but matches 0"));
  CHECK(contains(outputs("INPUT_PACKAGE=model.onnx"), "neither a .whl nor a .tar.gz"));
  CHECK(contains(outputs("INPUT_PACKAGE='*.tar.gz'"), "cannot be unpacked"));
}

TEST_CASE("the GitHub action saves its cache before a check can fail") {
  const Workspace space;
  CHECK(space.expect(0, "grep -oE 'cache/(restore|save)|scripts/package|check-action' $ROOT/action.yml").out ==
        "cache/restore\nscripts/package\ncache/save\ncheck-action\n");
}

TEST_CASE("the GitHub action annotates, writes the job summary and fails the step") {
  const Workspace space;
  space.write("my models/a,b.onnx", space.read("model.onnx"));
  const Finished run =
      space.expect(1, R"(GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md INPUT_MODELS=$'my models\n' \
      INPUT_ARGS=$'--max-nodes 3\n--max-opset 20' $ROOT/scripts/lib/check-action.sh)");
  CHECK(contains(run.out, "\n::error file=my models/a%2Cb.onnx,title=onnxfold nodes::the node count of 15"));
  CHECK(contains(space.read("summary.md"), "1 of 1 model failed"));
  CHECK(space.has("onnxfold-report/junit.xml"));
  CHECK(!space.expect(1, "onnxfold check model.onnx --max-nodes 3").says("::error"));
}

TEST_CASE("optimize and check hold a model to one profile") {
  const Workspace space;
  space.write("ci/npu.toml",
              "extends = 'conservative'\n[accepts]\ndeny_ops = ['Gemm', 'Pad']\nmax_rank = 4\nmin_opset = 19\n");
  space.write("ci/gates.toml", "target = 'npu.toml'");
  const Finished before = space.expect(1, "onnxfold check model.onnx --config ci/gates.toml");
  CHECK(before.says("Pad is not allowed"));
  CHECK(before.says("is below 19"));
  space.expect(0, "onnxfold optimize model.onnx -o npu.onnx --target ci/npu.toml");
  space.expect(0, "onnxfold check npu.onnx --target ci/npu.toml --optimized");
  CHECK(
      space.expect(1, "onnxfold check npu.onnx --target ci/npu.toml --deny-ops MatMul").says("MatMul is not allowed"));

  space.write("strict.toml", "accepts.deny_ops = ['Conv']");
  CHECK(space.expect(3, "onnxfold optimize model.onnx -o strict.onnx --target strict.toml")
            .says("does not fit the target 'strict'"));
  CHECK_FALSE(space.has("strict.onnx"));
  space.write("bad.toml", "[passes]\nskip = ['fold-pads']");
  CHECK(space.expect(2, "onnxfold check model.onnx --target bad.toml")
            .says("bad.toml: line 2: there is no pass 'fold-pads'"));
  CHECK(space.expect(2, "onnxfold check model.onnx --target missing.toml").says("missing.toml"));
}

}  // namespace onnxfold
