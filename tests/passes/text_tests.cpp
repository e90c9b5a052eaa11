#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"
#include "passes/rewrite.h"
#include "runtime/session/session.h"
#include "tests/passes/text_case.h"

namespace onnxfold::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> sortedEntries(const fs::path& folder) {
  std::vector<fs::path> entries(fs::directory_iterator(folder), fs::directory_iterator{});
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string sortedList(Strings words) {
  std::sort(words.begin(), words.end());
  return join(words, " ");
}

void requireExpectedGraph(const TextCase& test, const Model& result, const Journal& journal) {
  if (!test.after.empty()) {
    const std::string difference = graphDifference(*test.expected().graph, *result.graph);
    require(difference.empty(), difference);
  }
  if (test.headers.contains("ops")) {
    Strings operators;
    for (const Node* node : allNodes(*result.graph)) {
      if (!node->is(Op::Constant)) operators.emplace_back(node->type());
    }
    require(sortedList(operators) == sortedList(test.words("ops")), "expected the operators ", test.header("ops"));
  } else if (test.after.empty() && !journal.rewrites.empty()) {
    badInput("expected no rewrite, but ", journal.rewrites.front().rule, " made one");
  }
}

void requireNearMisses(const TextCase& test, const Journal& journal) {
  if (!test.headers.contains("miss")) return;
  std::string reasons;
  for (const NearMiss& nearMiss : journal.nearMisses) reasons += cat("\n  ", nearMiss.node, ": ", nearMiss.reason);
  for (const std::string& reason : test.headers.at("miss")) {
    require(reasons.find(reason) != std::string::npos, "no near miss says \"", reason, "\":", reasons);
  }
}

void requireSameDatum(const Datum& expected, const Datum& actual, double tolerance) {
  require(expected.kind == actual.kind && expected.items.size() == actual.items.size(), "an output's kind differs");
  if (expected.isTensor()) {
    const std::string difference = tensorDifference(expected.tensor, actual.tensor, tolerance);
    require(difference.empty(), "an output differs: ", difference);
  }
  for (size_t i = 0; i < expected.items.size(); ++i) requireSameDatum(expected.items[i], actual.items[i], tolerance);
}

void requireSameOutputs(const TextCase& test, const Model& original, const Model& result) {
  const std::vector<Value*>&before = original.graph->outputs(), &after = result.graph->outputs();
  require(before.size() == after.size(), "the number of outputs changed");
  for (size_t i = 0; i < before.size(); ++i) {
    require(before[i]->name() == after[i]->name(), "the output ", before[i]->name(), " lost its name");
  }
  if (test.header("run") == "no") return;
  RuntimeOptions options;
  options.backend = BackendKind::Reference;
  options.threads = 1;
  options.schemas = &onnxSchemas();
  const auto first = makeRunner(original, options), second = makeRunner(result, options);
  const double tolerance = std::stod(test.header("tolerance", "-1"));
  for (const Feed& feed : test.feeds(original)) {
    const std::vector<Datum> expected = first->run(feed), actual = second->run(feed);
    for (size_t i = 0; i < expected.size(); ++i) requireSameDatum(expected[i], actual[i], tolerance);
  }
}

void requireValid(const Model& original, const Model& result) {
  const std::vector<OnnxFinding> findings = checkWithOnnx(result, true);
  if (findings.empty() || !checkWithOnnx(original, true).empty()) return;
  badInput("ONNX rejects the result: ", findings.front().message);
}

void requireFixedPoint(const TextCase& test, const Model& result) {
  Model again = result.clone();
  const Journal journal = rewrite(again, test.options());
  if (!journal.rewrites.empty()) badInput("a second run applies ", journal.rewrites.front().rule);
}

/// What went wrong, or nothing.
std::string failureOf(const TextCase& test) {
  Model result;
  try {
    const Model original = test.original();
    result = test.original();
    const Journal journal = rewrite(result, test.options());
    requireExpectedGraph(test, result, journal);
    requireNearMisses(test, journal);
    requireValid(original, result);
    requireSameOutputs(test, original, result);
    requireFixedPoint(test, result);
  } catch (const std::exception& error) {
    return cat(test.title, "\n", error.what(), "\n", printModel(result, true));
  }
  return "";
}

void runFolder(const fs::path& folder) {
  for (const fs::path& file : sortedEntries(folder)) {
    if (file.extension() != ".onnxtxt") continue;
    for (const TextCase& test : readCases(file)) {
      const std::string failure = failureOf(test);
      INFO(failure);
      CHECK(failure.empty());
    }
  }
}

TEST_CASE("passes rewrite the text models as expected") {
  for (const fs::path& folder : sortedEntries("tests/passes")) {
    if (!fs::is_directory(folder)) continue;
    DYNAMIC_SECTION(folder.filename().string()) { runFolder(folder); }
  }
}

}  // namespace
}  // namespace onnxfold::test
