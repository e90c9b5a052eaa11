#include "tool/driver/check/check.h"

#include <cstdlib>

#include "core/base/error.h"
#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/config_file.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/report_files.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

bool isUnderGitHubActions() {
  const char* value = std::getenv("GITHUB_ACTIONS");
  return value && std::string_view(value) == "true";
}

class Check : public Command {
 public:
  Check() { options_.bench.alsoOnnxRuntime = true; }

  FlagGroups flags() override {
    FlagGroup checks{"Checks", toleranceFlags(options_.verify)};
    checks.flags.insert(checks.flags.begin(),
                        listFlag("--skip", "leave these checks out: " + join(skippableChecks(), ", "), options_.skip,
                                 skippableChecks()));
    FlagGroup inputs = inputFlags(options_.verify.inputs);
    for (Flag& flag : inputs.flags) {
      if (flag.names == "--test-data")
        flag.help = "an ONNX test data set to run and compare: input_0.pb, ..., output_0.pb, ...";
    }
    return {
        fileFlags(), checks, gateFlags(), inputs, runtimeFlags(options_.verify.runtime), timingFlags(options_.bench)};
  }

  void applyDefaults(const std::vector<Given>& given, Console& console) override {
    std::filesystem::path file = std::filesystem::exists("onnxfold.toml") ? "onnxfold.toml" : "";
    for (const Given& each : given) {
      if (each.flag->names == "--config" && !each.values.empty()) file = each.values.back();
      if (each.flag->names == "--no-config" && !each.values.empty()) return;
    }
    if (file.empty()) return;
    applyConfigFile(file, given);
    shareNames(options_);
    console.note("settings come from " + file.string());
  }

  bool opensOpenCl() const override { return options_.verify.runtime.backend == BackendKind::OpenCl; }

  ExitStatus run(Console& console) override {
    require(!models_.empty(), "name a model or a folder to check, or list `models` in onnxfold.toml");
    options_.bench.profile = reports_.wantsProfile();
    options_.progress = console.progress();
    std::vector<std::filesystem::path> paths;
    paths.reserve(models_.size() + 1);
    for (const ModelSource& model : models_) paths.push_back(model.path);
    paths.push_back(options_.gates.baseline.path);
    reports_.prepare(paths);
    const CheckResult result = check(models_, options_);
    const report::Document document = report::describeCheck(result);
    reports_.deliver(console, document, [&] { return report::toJson(result); });
    if (isUnderGitHubActions()) {
      const std::string annotations = report::renderAnnotations(document);
      console.isJson() ? console.printAside(annotations) : console.print(annotations);
    }
    return result.status() == CheckStatus::Failed        ? kCheckFailed
           : result.status() == CheckStatus::Unsupported ? kUnsupported
                                                         : kDone;
  }

 private:
  FlagGroup fileFlags() {
    const auto readEarlier = [](const std::string&) {};
    return {
        "Files",
        {{"MODEL", "", "models, or folders to search for .onnx and .onnxtxt files",
          [this](const std::string& path) { models_.push_back(modelSource(path)); }, Flag::kRepeatable | Flag::kPath},
         {"--config", "FILE", "take settings from this file (default: onnxfold.toml, if it is there)", readEarlier,
          Flag::kPath},
         {"--no-config", "", "ignore onnxfold.toml", readEarlier},
         reports_.reportFlag()}};
  }

  FlagGroup gateFlags() {
    Gates& gates = options_.gates;
    return {
        "Gates",
        {listFlag("--allow-ops", "no operators but these", gates.limits.ops),
         listFlag("--deny-ops", "none of these operators", gates.limits.deniedOps),
         listFlag("--allow-domains", "no operators from domains but these, such as ai.onnx", gates.limits.domains),
         integerFlag("--min-opset", "the lowest ai.onnx opset", gates.limits.minOpset, 1),
         integerFlag("--max-opset", "the highest ai.onnx opset", gates.limits.maxOpset, 1),
         integerFlag("--max-rank", "no computed tensor with more axes", gates.limits.maxRank, 1),
         {"--max-size", "SIZE", "the largest model with its data files, such as 100MB",
          [&gates](const std::string& size) { gates.maxBytes = parseSize(size); }},
         integerFlag("--max-nodes", "the most nodes", gates.maxNodes, 0),
         switchFlag("--static-shapes", "no dynamic dimension in an input or output, and no size that depends on data",
                    gates.limits.staticShapes),
         switchFlag("--optimized", "nothing left to optimize", gates.optimized),
         targetFlag(gates.target, "a .toml profile that must accept the model, or a name for --optimized"),
         modelFlag("--baseline", "PATH",
                   "the same interface and outputs as this model, or as its namesake in this folder", gates.baseline),
         minCosineFlag([this](double cosine) { options_.verify.minCosine = cosine; },
                       "outputs with this cosine to the baseline's, in place of the tolerances"),
         strictInterfaceFlag(options_.verify),
         slowdownFlag(gates.maxSlowdown, "latency not significantly more than this above the baseline's")}};
  }

  std::vector<ModelSource> models_;
  CheckOptions options_;
  ReportFiles reports_;
};

}  // namespace

CommandInfo checkCommand() {
  return {"check",
          "MODEL...",
          "validate models for CI",
          {"onnxfold check model.onnx", "onnxfold check models --max-size 100MB --max-opset 20 --report junit.xml",
           "onnxfold check small.onnx --optimized --baseline model.onnx --max-slowdown 25"},
          makeCommand<Check>};
}

}  // namespace onnxfold::tool
