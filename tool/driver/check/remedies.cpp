#include "tool/driver/check/remedies.h"

#include <algorithm>

#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "tool/driver/optimize/flops.h"
#include "tool/driver/optimize/misfits.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/optimize/shell.h"

namespace onnxfold {
namespace {

/// One call of `optimize`, as options and as the user would type it.
class Call {
 public:
  explicit Call(const CheckSubject& subject) : subject_(subject), command_(plainOptimizeCommand(subject)) {
    options_.verification = Verification::Skip;
    options_.dryRun = true;
    addLimits(subject.options.gates);
    addInputs(subject.options.gates.accepted());
  }

  Repair attempt() {
    const Gates& gates = subject_.options.gates;
    try {
      ModelCounts counts = optimize(subject_.source, options_).after;
      if (counts.bytes > gates.maxBytes.value_or(UINT64_MAX)) {
        options_.rewrite.enable.emplace_back("float16");
        command_ += " --fp16";
        counts = optimize(subject_.source, options_).after;
      }
      if (counts.bytes > gates.maxBytes.value_or(UINT64_MAX) || counts.nodes > gates.maxNodes.value_or(UINT64_MAX))
        return {.shortfall = cat("optimizing leaves ", counts.nodes, " nodes and ", formatBytes(counts.bytes))};
      return {.command = command_};
    } catch (const MisfitError& error) {
      if (error.cut().empty()) return {.shortfall = "no rewrite makes it fit"};
      add("--split-at", join(error.cut(), ","));
      return {.shortfall = "only a head can be made to fit, which this splits off: " + command_};
    }
  }

 private:
  void add(std::string_view flag, const std::string& value) { command_ += " " + shellFlag(flag, value); }

  void addLimits(const Gates& gates) {
    const Model& model = subject_.loaded.model;
    const Target& target = options_.rewrite.target = gates.target;
    if (!target.file.empty() || target.name != Target::builtIn().front().name)
      add("--target", target.file.empty() ? target.name : target.file.string());
    Limits limits = gates.limits;
    // `check` takes the names of custom operators that only other models have.
    for (Strings* names : {&limits.ops, &limits.deniedOps}) {
      const auto isKnown = [&](const std::string& name) { return isOperatorName(name, model); };
      if (names == &limits.deniedOps || std::ranges::any_of(*names, isKnown))
        std::erase_if(*names, std::not_fn(isKnown));
    }
    if (!limits.ops.empty()) add("--allow-ops", join(limits.ops, ","));
    if (!limits.deniedOps.empty()) add("--deny-ops", join(limits.deniedOps, ","));
    if (!limits.domains.empty()) add("--allow-domains", join(limits.domains, ","));
    if (limits.maxRank) add("--max-rank", cat(*limits.maxRank));
    if (limits.staticShapes) command_ += " --static-shapes";
    if (const int opset = gates.accepted().nearestOpset(model.opset());
        opset != target.accepts.nearestOpset(model.opset())) {
      options_.opset = opset;
      add("--opset", cat(opset));
    }
    limits.minOpset = limits.maxOpset = std::nullopt;
    options_.rewrite.target.accepts = target.accepts.overriddenBy(limits);
  }

  void addInputs(const Limits& limits) {
    Model model = subject_.loaded.model.clone();
    inferFacts(model, &onnxSchemas());
    const auto takes = [&](ElementType type) { return std::ranges::count(limits.types, typeName(type)) > 0; };
    const InputShapes shapes =
        limits.staticShapes ? shapesToCountAt(model, subject_.verify.inputs.shapes) : InputShapes();
    for (const Value* input : model.graph->inputs()) {
      const std::string& name = input->name();
      if (shapes.contains(name) && !input->facts().staticShape()) {
        const Shape& shape = options_.surgery.inputShapes[name] = shapes.at(name);
        const std::string list = cat(shape);
        add("--input-shape", cat(name, ':', shape.empty() ? list : list.substr(1, list.size() - 2)));
      }
      if (input->type() == ElementType::Int64 && input->initializer() == nullptr && !takes(ElementType::Int64) &&
          takes(ElementType::Int32)) {
        options_.surgery.inputFormats[name].type = ElementType::Int32;
        add("--input-type", name + ":int32");
      }
    }
  }

  const CheckSubject& subject_;
  OptimizeOptions options_;
  std::string command_;
};

}  // namespace

std::string optimizeRemedy(CheckSubject& subject, std::string_view otherwise) {
  try {
    if (!subject.repair) subject.repair = Call(subject).attempt();
  } catch (const Error& error) {
    subject.repair = {.shortfall = "it cannot be optimized, since " + error.cause()};
  }
  const Repair& repair = *subject.repair;
  return !repair.command.empty() ? "run: " + repair.command : cat(otherwise, "; ", repair.shortfall);
}

std::string plainOptimizeCommand(const CheckSubject& subject) {
  const std::filesystem::path& path = subject.source.path;
  const std::filesystem::path result =
      path.parent_path() / cat(path.stem().string(), ".opt", path.extension().string());
  return cat("onnxfold optimize ", shellPath(path.string()), " -o ", shellPath(result.string()),
             subject.options.remediesSkipConfig ? " --no-config" : "");
}

std::string comparisonCommand(std::string_view name, const CheckSubject& subject) {
  return cat("onnxfold ", name, ' ', shellPath(subject.baseline.path.string()), ' ',
             shellPath(subject.source.path.string()));
}

}  // namespace onnxfold
