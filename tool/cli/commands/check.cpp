#include "tool/driver/check/check.h"

#include <cstdlib>
#include <map>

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
    config_ = ConfigFile::chosenBy(given, "check");
    // A remedy was tried without the settings that `optimize` would find.
    const bool isDefault = config_ && config_->path() == ConfigFile::kDefaultName;
    options_.remediesSkipConfig = isDefault ? !ConfigFile(config_->path(), "optimize").isEmpty()
                                            : std::filesystem::exists(ConfigFile::kDefaultName);
    if (!config_) return;
    given_ = given;
    config_->apply(given);
    shareNames(options_);
    // So a fault in a rule shows whichever models are checked, and the backends are known before any opens.
    for (size_t rule = 0; rule < config_->ruleCount(); ++rule) optionsUnder({rule});
    console.warn(config_->warnings());
    console.note("settings come from " + config_->path().string());
  }

  bool opensOpenCl() const override {
    const auto opens = [](const CheckOptions& options) {
      return options.verify.runtime.backend == BackendKind::OpenCl;
    };
    return opens(options_) ||
           std::ranges::any_of(optionsByRules_, [&](const auto& each) { return opens(each.second); });
  }

  ExitStatus run(Console& console) override {
    require(!models_.empty(), "name a model or a folder to check, or list `models` in onnxfold.toml");
    options_.bench.profile = reports_.wantsProfile();
    options_.progress = console.progress();
    std::vector<std::filesystem::path> paths;
    paths.reserve(models_.size() + 1);
    for (const ModelSource& model : models_) paths.push_back(model.path);
    paths.push_back(options_.gates.baseline.path);
    for (const auto& each : optionsByRules_) paths.push_back(each.second.gates.baseline.path);
    reports_.prepare(paths);
    const CheckResult result =
        check(models_, options_.progress, [&](const std::filesystem::path& model) -> const auto& {
          const ConfigFile::Rules rules = config_ ? config_->rulesFor(model) : ConfigFile::Rules();
          CheckOptions& options = rules.empty() ? options_ : optionsUnder(rules);
          options.bench.profile = options_.bench.profile;
          return options;
        });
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
  CheckOptions& optionsUnder(const ConfigFile::Rules& rules) {
    if (const auto known = optionsByRules_.find(rules); known != optionsByRules_.end()) return known->second;
    Check other;
    const FlagGroups groups = other.flags();
    const std::vector<Given> given = sameValuesFor(groups, given_);
    config_->apply(given, rules);
    shareNames(other.options_);
    std::ranges::for_each(given, applyValues);
    other.options_.remediesSkipConfig = options_.remediesSkipConfig;
    return optionsByRules_[rules] = std::move(other.options_);
  }

  FlagGroup fileFlags() {
    FlagGroup group{"Files", ConfigFile::flags()};
    group.flags.insert(group.flags.begin(), {"MODEL", "", "models, or folders to search for .onnx and .onnxtxt files",
                                             [this](const std::string& path) { models_.push_back(modelSource(path)); },
                                             Flag::kRepeatable | Flag::kPath});
    group.flags.push_back(reports_.reportFlag());
    return group;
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
         targetFlag(gates.target, "a target that must accept the model; --optimized uses it too"),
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
  std::optional<ConfigFile> config_;
  std::vector<Given> given_;
  std::map<ConfigFile::Rules, CheckOptions> optionsByRules_;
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
