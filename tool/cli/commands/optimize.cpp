#include "tool/driver/optimize/optimize.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "core/base/file.h"
#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/config_file.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/interface_flags.h"
#include "tool/cli/report_files.h"
#include "tool/driver/inspect/catalog.h"
#include "tool/driver/optimize/measure.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Optimize : public Command {
 public:
  Optimize() { benchOptions_.alsoOnnxRuntime = true; }

  FlagGroups flags() override {
    FlagGroup verification{"Verification", toleranceFlags(options_.verify)};
    verification.flags.push_back(generateFlag(options_.verify));
    verification.flags.push_back(switchFlag("--no-verify", "skip verification", noVerify_));
    verification.flags.push_back(switchFlag(
        "--require-verify", "fail with status 3 where it cannot be done, or only around an operator", requireVerify_));
    FlagGroup runtime = runtimeFlags(options_.verify.runtime);
    Flag& backend = runtime.flags.front();
    backend.set = [this, set = backend.set](const std::string& name) {
      set(name);
      options_.measureOn = options_.verify.runtime.backend;
    };
    FlagGroup files = fileFlags();
    for (Flag& flag : ConfigFile::flags()) files.flags.push_back(std::move(flag));
    return {files,
            rewriteFlags(),
            limitFlags(),
            surgeryFlags(),
            verification,
            reportFlags(),
            inputFlags(options_.verify.inputs),
            runtime,
            timingFlags(benchOptions_)};
  }

  void applyDefaults(const std::vector<Given>& given, Console& console) override {
    const auto config = ConfigFile::chosenBy(given, options_.quantize ? "quantize" : "optimize");
    const Strings model = valuesGiven(given, "IN");
    if (!config || config->isEmpty() || model.empty()) return;
    config->apply(given, config->rulesFor(model.front()));
    console.warn(config->warnings());
    console.note("settings come from " + config->path().string());
  }

  bool opensOpenCl() const override { return options_.verify.runtime.backend == BackendKind::OpenCl; }

  ExitStatus run(Console& console) override {
    complete(console);
    const std::optional<int> descriptor = descriptorIn(options_.output);
    if (descriptor) options_.output.clear();
    reports_.prepare({input_.path, options_.output});
    const OptimizeResult result = optimize(input_, options_);
    if (descriptor && !writeAll(*descriptor, result.serialized))
      badInput("cannot hand over the result: ", std::strerror(errno));
    for (const std::string& hint : result.hints) console.note(hint);
    const VerifyResult& verification = result.verification;
    if (console.isJson() && verification.status == VerifyStatus::Unsupported) {
      console.warn({"the result is unverified: " + verification.reason});
    }
    try {
      if (!choices_.empty()) writeFile(choices_, profileOf(*result.measured, options_.rewrite, choices_));
      reports_.deliver(
          console, report::describeOptimize(result, explain_), [&] { return report::toJson(result); },
          result.latency ? &*result.latency : nullptr);
    } catch (const Error& error) {
      // Any status but 0 promises that OUT is as it was.
      if (result.files.empty()) throw;
      console.warnLoudly(cat("the model is written, but not its report: ", error.what()));
    }
    return verification.status == VerifyStatus::Failed ? kCheckFailed : kDone;
  }

 protected:
  FlagGroup fileFlags() {
    return {
        "Files",
        {modelFlag("IN", "", "the model: .onnx, or .onnxtxt for ONNX's text syntax", input_, Flag::kRequired),
         pathFlag("-o,--output", "OUT", "the model to write; it may be IN", options_.output),
         enumFlag(
             "--external-data", {"auto", "always", "never"},
             "keep weights in OUT.data: always, never, or auto (the default): if IN has external data, or above 2 GiB",
             options_.externalData),
         switchFlag("--no-value-info", "do not add the inferred shapes of inner tensors", options_.valueInfo, false),
         switchFlag("--dry-run", "do and report everything, but write no model", options_.dryRun)}};
  }

  FlagGroup rewriteFlags() {
    RewriteOptions& rewrite = options_.rewrite;
    std::vector<std::string> passes;
    for (const PassSummary& pass : listPasses()) passes.push_back(pass.name);
    return {"Rewrites",
            {targetFlag(rewrite.target, "where the model is to run: a name or a .toml profile"),
             listFlag("--passes", "run only these passes", rewrite.only, passes),
             listFlag("--skip", "leave these passes out", rewrite.skip, passes),
             listFlag("--enable", "also run these passes, which are off by default", rewrite.enable, passes),
             switchFlag("--measure", "time equal forms on ONNX Runtime, or on --backend, and keep the faster ones",
                        options_.measure),
             pathFlag("--save-choices", "FILE.toml",
                      "write what --measure chose as a profile, for --target; implies --measure", choices_),
             {"--keep", "NAME", "leave this node or tensor in place",
              [&rewrite](const std::string& name) { rewrite.keep.insert(name); }, Flag::kRepeatable},
             {"--max-growth", "SIZE",
              "the most that one folded constant may add to the file (default 64KiB); all together may add 16 times "
              "that, or 1% of the weights",
              [&rewrite](const std::string& size) { rewrite.maxGrowthBytes = parseSize(size); }},
             integerFlag("--stop-after", "make only the first N rewrites", rewrite.stopAfter, 0),
             {"--deny", "KEY", "never make this rewrite; --explain --json gives the keys",
              [&rewrite](const std::string& key) { rewrite.denied.insert(key); }, Flag::kRepeatable}}};
  }

  FlagGroup limitFlags() {
    return {
        "What the result must fit",
        {integerFlag("--opset", "convert to this opset, up or down", options_.opset, 1),
         listFlag("--allow-ops", "use no operators but these", limits_.ops),
         listFlag("--deny-ops", "use none of these operators", limits_.deniedOps),
         listFlag("--allow-domains", "use no operators from domains but these", limits_.domains),
         integerFlag("--max-rank", "compute no tensor with more axes", limits_.maxRank, 1),
         switchFlag("--static-shapes", "fail with status 3 if a size stays dynamic, or depends on data",
                    limits_.staticShapes),
         listFlag("--split-at",
                  "write to OUT only the head that computes these tensors, and the tail beside it, as NAME.tail.onnx",
                  options_.splitAt)}};
  }

  FlagGroup surgeryFlags() {
    SurgeryOptions& surgery = options_.surgery;
    auto setDimension = [&surgery](const std::string& text) {
      const auto [name, value] = splitNamed(text);
      require(!name.empty() && !value.empty(), quote(text), " is not of the form batch=1 or batch=N");
      surgery.dimensions[name] = value;
    };
    FlagGroup group{
        "Changes to the interface or the results",
        {shapeFlag("--input-shape", "pin or overwrite an input's dimensions, such as image:1,3,224,224",
                   surgery.inputShapes),
         {"--dim", "NAME=VALUE", "pin a named dimension to a number, or rename it", setDimension, Flag::kRepeatable},
         listFlag("--inputs", "cut the graph: these tensors become inputs", surgery.inputs),
         listFlag("--outputs", "cut the graph: these tensors become its outputs", surgery.outputs),
         switchFlag("--freeze-initializers",
                    "treat initializers that are also inputs as constants, and drop those inputs",
                    surgery.freezeInitializers),
         switchFlag("--last-token", "of a language model's logits, compute only the last token's", surgery.lastToken),
         {"--fp16,--float16", "",
          "compute in float16, within a cosine of 0.99 or the tolerances; inputs and outputs keep their types",
          [this](const std::string&) { options_.rewrite.enable.emplace_back("float16"); }}}};
    for (Flag& flag : interfaceFlags(surgery)) group.flags.push_back(std::move(flag));
    return group;
  }

  FlagGroup reportFlags() {
    Flag trace = reports_.traceFlag();
    trace.help += "; implies --bench";
    trace.set = [this, set = trace.set](const std::string& file) {
      set(file);
      bench_ = true;
    };
    return {"Reports",
            {switchFlag("--explain", "show each rewrite, and each near miss with its reason", explain_),
             switchFlag("--bench", "measure the latency before and after", bench_), reports_.reportFlag(), trace}};
  }

  void prepareChoices() {
    require(choices_.extension() == ".toml", "--save-choices: ", quote(choices_.string()), " must end in .toml");
    std::error_code missing;
    require(!std::filesystem::equivalent(choices_, options_.rewrite.target.file, missing),
            "--save-choices would replace the profile that it extends");
    requireWritable(choices_, {input_.path, options_.output});
    options_.measure = true;
  }

  void complete(Console& console) {
    require(!options_.output.empty() || options_.dryRun, "say with -o OUT where the result goes, or use --dry-run");
    require(!noVerify_ || !requireVerify_, "--no-verify and --require-verify exclude each other");
    options_.rewrite.target.accepts = options_.rewrite.target.accepts.overriddenBy(limits_);
    if (!choices_.empty()) prepareChoices();
    if (noVerify_) options_.verification = Verification::Skip;
    if (requireVerify_) options_.verification = Verification::Require;
    options_.rewrite.explain = explain_ || reports_.any();
    options_.outline = reports_.hasPage();
    options_.progress = console.progress();
    benchOptions_.profile = reports_.wantsProfile();
    if (bench_) options_.bench = benchOptions_;
  }

  ModelSource input_;
  std::filesystem::path choices_;
  Limits limits_;
  OptimizeOptions options_;
  BenchOptions benchOptions_;
  ReportFiles reports_;
  bool noVerify_ = false, requireVerify_ = false, explain_ = false, bench_ = false;
};

/// The same, with a budget in place of verification.
class Quantize final : public Optimize {
 public:
  Quantize() { options_.quantize.emplace(); }

  FlagGroups flags() override {
    QuantizeOptions& budget = *options_.quantize;
    FlagGroups groups = Optimize::flags();
    *std::ranges::find(groups, "Verification", &FlagGroup::title) = {
        "Precision",
        {enumFlag("--precision", {"int8", "int4", "float16"}, "what to lower the layers to (default int8)",
                  budget.precision),
         minCosineFlag([&budget](double cosine) { budget.minCosine = cosine; },
                       "the budget: each output's cosine with the original's (default 0.99)"),
         integerFlag("--generate", "with a KV cache: also show how far this many greedy tokens agree",
                     options_.verify.generatedTokens, 0, 100'000)}};
    const Strings inapt = {"--passes", "--measure",  "--save-choices", "--stop-after",
                           "--deny",   "--split-at", "--float16"};
    for (FlagGroup& group : groups) {
      std::erase_if(group.flags, [&](const Flag& flag) { return std::ranges::count(inapt, flag.name()) > 0; });
      const auto keep = std::ranges::find(group.flags, "--keep", &Flag::names);
      if (keep != group.flags.end()) keep->help = "leave this node in place, and in float";
    }
    std::rotate(groups.begin() + 1, std::ranges::find(groups, "Precision", &FlagGroup::title),
                std::ranges::find(groups, "Precision", &FlagGroup::title) + 1);
    return groups;
  }
};

}  // namespace

CommandInfo quantizeCommand() {
  return {"quantize",
          "IN -o OUT",
          "optimize, then lower the precision within an accuracy budget",
          {"onnxfold quantize model.onnx -o int8.onnx --input samples --target openvino",
           "onnxfold quantize model.onnx -o half.onnx --precision float16 --min-cosine 0.9999"},
          makeCommand<Quantize>};
}

CommandInfo optimizeCommand() {
  return {"optimize",
          "IN -o OUT",
          "rewrite a model, verify the result, write it",
          {"onnxfold optimize model.onnx -o small.onnx",
           "onnxfold optimize model.onnx -o small.onnx --input-shape image:1x3x32x32 --target onnxruntime",
           "onnxfold optimize model.onnx -o small.onnx --measure --threads 1",
           "onnxfold optimize model.onnx --dry-run --explain",
           "onnxfold optimize model.onnx -o small.onnx --bench --report report.html"},
          makeCommand<Optimize>};
}

}  // namespace onnxfold::tool
