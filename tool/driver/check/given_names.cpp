#include "tool/driver/check/given_names.h"

#include <algorithm>
#include <cctype>

#include "core/base/error.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

bool has(const std::vector<Value*>& values, const std::string& name) {
  return std::any_of(values.begin(), values.end(), [&](const Value* value) { return value->name() == name; });
}

bool sameLetter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

/// 0 if only case differs, 1 for one wrong, missing, extra or swapped letter, else 2.
int slipsBetween(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty() && sameLetter(a.front(), b.front())) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  while (!a.empty() && !b.empty() && sameLetter(a.back(), b.back())) {
    a.remove_suffix(1);
    b.remove_suffix(1);
  }
  if (a.empty() && b.empty()) return 0;
  const bool swapped = a.size() == 2 && b.size() == 2 && sameLetter(a[0], b[1]) && sameLetter(a[1], b[0]);
  return swapped || std::max(a.size(), b.size()) == 1 ? 1 : 2;
}

/// Empty if `given` is a known operator, or far from all. Stricter than `didYouMean`, as custom operators are legal.
std::string intendedOperator(const std::string& given) {
  std::string intended;
  int fewest = 2;
  for (int i = 1; i < static_cast<int>(Op::Count); ++i) {
    const auto op = static_cast<Op>(i);
    for (const std::string& known : {std::string(opType(op)), cat(domainLabel(opDomain(op)), "::", opType(op))}) {
      if (known == given) return "";
      const int slips = slipsBetween(given, known);
      if (slips >= fewest) continue;
      fewest = slips;
      intended = known;
    }
  }
  return intended;
}

}  // namespace

std::string inputNameOf(const std::string& argument) {
  std::error_code ignored;
  const size_t first = argument.find('=');
  if (first == std::string::npos || std::filesystem::exists(argument, ignored)) return "";
  // Both the name and the path may hold a '='.
  for (size_t at = first; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (std::filesystem::exists(argument.substr(at + 1), ignored)) return argument.substr(0, at);
  }
  return argument.substr(0, first);
}

void keepOwnSettings(VerifyOptions& options, const Graph& graph) {
  const auto isNoInput = [&](const auto& entry) { return !has(graph.inputs(), entry.first); };
  std::erase_if(options.inputs.shapes, isNoInput);
  std::erase_if(options.inputs.ranges, isNoInput);
  std::erase_if(options.inputs.tensors, isNoInput);
  std::erase_if(options.inputs.files, [&](const std::string& argument) {
    const std::string name = inputNameOf(argument);
    return !name.empty() && !has(graph.inputs(), name);
  });
  std::erase_if(options.toleranceByOutput, [&](const auto& entry) { return !has(graph.outputs(), entry.first); });
}

void KnownNames::add(const Model& model) {
  for (const Value* input : model.graph->inputs()) inputs_.insert(input->name());
  for (const Value* output : model.graph->outputs()) outputs_.insert(output->name());
  for (const Node* node : everyNode(model)) {
    operators_.emplace(node->type());
    operators_.insert(cat(domainLabel(node->domain()), "::", node->type()));
  }
}

std::vector<std::string> KnownNames::review(const CheckOptions& options) const {
  std::vector<std::string> warnings;
  if (!isComplete_) return warnings;
  const auto requireAmong = [&](const std::set<std::string>& known, const char* role, const std::string& name) {
    if (name.empty() || known.contains(name) || options.sharedNames.contains(name)) return;
    badInput("no model has an ", role, ' ', quote(name),
             didYouMean(name, std::vector<std::string>(known.begin(), known.end())));
  };
  const InputOptions& inputs = options.verify.inputs;
  for (const auto& entry : inputs.shapes) requireAmong(inputs_, "input", entry.first);
  for (const auto& entry : inputs.ranges) requireAmong(inputs_, "input", entry.first);
  for (const auto& entry : inputs.tensors) requireAmong(inputs_, "input", entry.first);
  for (const std::string& argument : inputs.files) requireAmong(inputs_, "input", inputNameOf(argument));
  for (const auto& entry : options.verify.toleranceByOutput) requireAmong(outputs_, "output", entry.first);
  for (const std::string& name : options.gates.limits.deniedOps) {
    const std::string intended = operators_.contains(name) ? "" : intendedOperator(name);
    if (intended.empty()) continue;
    warnings.push_back(cat("--deny-ops: there is no operator ", quote(name), "; did you mean ", quote(intended), "?"));
    require(options.sharedNames.contains(name), warnings.back());
  }
  return warnings;
}

void shareNames(CheckOptions& options) {
  std::set<std::string>& names = options.sharedNames;
  const InputOptions& inputs = options.verify.inputs;
  for (const auto& entry : inputs.shapes) names.insert(entry.first);
  for (const auto& entry : inputs.ranges) names.insert(entry.first);
  for (const std::string& argument : inputs.files) names.insert(inputNameOf(argument));
  for (const auto& entry : options.verify.toleranceByOutput) names.insert(entry.first);
  names.insert(options.gates.limits.deniedOps.begin(), options.gates.limits.deniedOps.end());
}

}  // namespace onnxfold
