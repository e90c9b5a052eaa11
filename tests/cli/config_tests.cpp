#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

constexpr const char* kAbs = "(float[2] x) => (float[2] y) { y = Abs(x) }";

/// The models that fail, in order and joined by spaces.
std::string failing(const Workspace& space, const std::string& command) {
  const nlohmann::json result = nlohmann::json::parse(space.run(command + " --json").out);
  std::vector<std::string> paths;
  for (const auto& model : result.at("models")) {
    if (model.at("status") != "passed") paths.push_back(model.at("path"));
  }
  return join(paths, " ");
}

}  // namespace

TEST_CASE("an onnxfold.toml of commit 201c6da keeps its meaning") {
  const Workspace space;
  space.expect(0, "onnxfold optimize model.onnx -o before.onnx");
  space.write("onnxfold.toml", readFile(ONNXFOLD_ROOT "/tests/cli/201c6da.toml"));
  space.write("models/good.onnx", space.read("model.onnx"));
  space.writeGraph("models/abs.onnxtxt", kAbs);
  space.writeGraph("models/nonzero.onnxtxt", "(float[2] x) => (int64[1,n] y) { y = NonZero(x) }");
  CHECK(failing(space, "onnxfold check") == "models/abs.onnxtxt models/nonzero.onnxtxt");
  CHECK(space.has("out/junit.xml"));
  const Finished good = space.expect(0, "onnxfold check models/good.onnx");
  CHECK(good.says("image[2,3,32,32]"));
  CHECK(good.says("skipped  as asked"));
  space.expect(0, "onnxfold check --deny-ops Loop");

  // Its `target`, `skip` and `report` are not for `optimize`.
  CHECK(!space.expect(0, "rm -r out && onnxfold optimize model.onnx -o after.onnx").says("settings come from"));
  CHECK(space.read("after.onnx") == space.read("before.onnx"));
  CHECK(!space.has("out"));
}

TEST_CASE("models for an NPU and for a CPU are checked in one run") {
  const Workspace space;
  for (const char* name : {"cpu/a", "npu/a", "npu/old/a", "npu2/a"})
    space.writeGraph(cat("models/", name, ".onnxtxt"), kAbs);
  space.write("ci/npu.toml", "accepts.deny_ops = ['Abs']");
  space.write("onnxfold.toml",
              "[check]\nmodels = ['models']\nmax-nodes = 1\n"
              "[[rules]]\npaths = ['models/npu/']\ncheck.target = 'ci/npu.toml'\n"
              "[[rules]]\npaths = ['models/npu/old']\n[rules.check]\ntarget = 'standard'\n");
  CHECK(failing(space, "onnxfold check") == "models/npu/a.onnxtxt");
  CHECK(failing(space, "onnxfold check --target standard").empty());
  CHECK(failing(space, "onnxfold check --max-nodes 0 models/npu/old") == "models/npu/old/a.onnxtxt");
  space.expect(1, "ln -s models/npu link && onnxfold check $PWD/link/a.onnxtxt");
  space.expect(1, "cd models/npu && onnxfold check a.onnxtxt --config ../../onnxfold.toml");
}

TEST_CASE("a rule's paths are files, folders and globs") {
  const Workspace space;
  for (const char* name : {"a", "a-int8", "x/b", "x/y/c-int8", "z[1]/d"})
    space.writeGraph(cat("m/", name, ".onnxtxt"), kAbs);
  for (const auto& [pattern, matched] : {std::pair{"./m/a.onnxtxt", "m/a.onnxtxt"},
                                         {"*-int8.*", "m/a-int8.onnxtxt m/x/y/c-int8.onnxtxt"},
                                         {"m/*-int8.*", "m/a-int8.onnxtxt"},
                                         {"m/**/*-int8.*", "m/a-int8.onnxtxt m/x/y/c-int8.onnxtxt"},
                                         {"m/x/**", "m/x/b.onnxtxt m/x/y/c-int8.onnxtxt"},
                                         {"**/y", "m/x/y/c-int8.onnxtxt"},
                                         {"m/z[1]", "m/z[1]/d.onnxtxt"},
                                         {"m/w", ""}}) {
    CAPTURE(pattern);
    space.write("onnxfold.toml", cat("[[rules]]\npaths = '", pattern, "'\ncheck.max-nodes = 0"));
    CHECK(failing(space, "onnxfold check m") == matched);
  }
  CHECK(space.expect(0, "onnxfold check m").says("line 2: nothing matches 'm/w'"));
}

TEST_CASE("a rule replaces a list, and turns a switch off") {
  const Workspace space;
  space.write("onnxfold.toml",
              "[check]\nstatic-shapes = true\ndeny-ops = ['Pad']\n"
              "[[rules]]\npaths = ['*.onnx']\ncheck = {static_shapes = false, deny-ops = ['Loop']}");
  space.expect(0, "onnxfold check model.onnx");
}

TEST_CASE("optimize and quantize take their own tables and rules") {
  const Workspace space;
  space.write("npu/model.onnx", space.read("model.onnx"));
  space.expect(0,
               "onnxfold optimize model.onnx -o plain.onnx && "
               "onnxfold optimize model.onnx -o skip.onnx --skip fold-pad && "
               "onnxfold optimize model.onnx -o npu.onnx --skip fold-pad --opset 13 && "
               "onnxfold quantize model.onnx -o half.onnx --precision float16");
  CHECK(space.read("skip.onnx") != space.read("plain.onnx"));
  space.write("onnxfold.toml",
              "[check]\nmax-opset = 17\n[optimize]\nskip = ['fold-pad']\nno-verify = true\n"
              "[quantize]\nprecision = 'float16'\n[[rules]]\npaths = ['npu']\noptimize.opset = 13");
  for (const auto& [words, same] : {std::pair{"optimize model.onnx --require-verify", "skip.onnx"},
                                    {"optimize npu/model.onnx", "npu.onnx"},
                                    {"optimize npu/model.onnx --opset 18", "skip.onnx"},
                                    {"optimize npu/model.onnx --no-config", "plain.onnx"},
                                    {"quantize npu/model.onnx", "half.onnx"}}) {
    space.expect(0, cat("onnxfold ", words, " -o out.onnx && cmp out.onnx ", same));
  }
  CHECK(space.expect(1, "onnxfold check model.onnx").says("model.opt.onnx --no-config --opset 17"));
}

TEST_CASE("a fault in a table or a rule is reported with its line, whichever model is given") {
  const Workspace space;
  const char* rule = "[[rules]]\npaths = ['*.none']\n";
  for (const auto& [command, text, message] : std::vector<std::array<std::string, 3>>{
           {"optimize", "[optimise]\nopset = 13",
            "line 1: 'optimise': there is no such table; did you mean 'optimize'"},
           {"optimize", "[optimize]\nopsett = 13", "line 2: 'opsett': there is no such key; did you mean 'opset'"},
           {"optimize", "[optimize]\nmodels = 'a.onnx'", "line 2: 'models': there is no such key"},
           {"quantize", "[quantize]\nprecision = 'int3'", "line 2: 'precision': 'int3' is none of"},
           {"check", "[rules]\npaths = ['a']", "line 1: 'rules': each rule must start with [[rules]]"},
           {"check", "\n[[rules]]\ncheck.max-nodes = 1", "line 2: the rule has no `paths`"},
           {"check", "[[rules]]\npaths = ['a\\b']", "separate folders with /"},
           {"check", cat(rule, "target = 'tract'"), "line 3: 'target': a rule holds `paths`, and keys with their"},
           {"check", cat(rule, "check.max-size = 'big'"), "line 3: 'max-size'"},
           {"check", cat(rule, "check.report = 'a.md'"), "line 3: 'report': it holds for the whole run"}}) {
    space.write("onnxfold.toml", text);
    const Finished run =
        space.expect(2, cat("onnxfold ", command, " model.onnx", command == "check" ? "" : " --dry-run"));
    INFO(run.err);
    CHECK(run.says(message));
  }
}

}  // namespace onnxfold
