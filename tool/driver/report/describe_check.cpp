#include <algorithm>

#include "core/base/text.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/sections.h"

namespace onnxfold::report {
namespace {

Text statusText(CheckStatus status) {
  switch (status) {
    case CheckStatus::Passed: return {"passed", Tone::Good};
    case CheckStatus::Failed: return {"FAILED", Tone::Bad};
    case CheckStatus::Unsupported: return {"unsupported", Tone::Warning};
    case CheckStatus::Skipped: break;
  }
  return {"skipped", Tone::Faint};
}

TestCase::Outcome outcomeOf(CheckStatus status) {
  switch (status) {
    case CheckStatus::Passed: return TestCase::Outcome::Passed;
    case CheckStatus::Failed: return TestCase::Outcome::Failed;
    case CheckStatus::Unsupported: return TestCase::Outcome::Error;
    case CheckStatus::Skipped: break;
  }
  return TestCase::Outcome::Skipped;
}

std::string located(const Problem& problem) {
  return problem.node.empty() ? problem.message : cat(problem.node, ": ", problem.message);
}

/// One row per problem. A remedy that several in a row share stands once, after the last.
void addRows(const CheckOutcome& check, std::vector<Row>& rows) {
  if (check.problems.empty()) rows.push_back({check.name, statusText(check.status), {check.detail, Tone::Faint}});
  for (size_t i = 0; i < check.problems.size(); ++i) {
    const Problem& problem = check.problems[i];
    rows.push_back({i == 0 ? check.name : "", i == 0 ? statusText(check.status) : "", located(problem)});
    const bool shared = i + 1 < check.problems.size() && check.problems[i + 1].remedy == problem.remedy;
    if (!shared) rows.push_back({"", "", {"Remedy: " + problem.remedy, Tone::Faint}});
  }
}

TestCase testCase(const std::string& path, const CheckOutcome& check) {
  TestCase test{path, check.name, outcomeOf(check.status), {}, check.ms};
  for (const Problem& problem : check.problems) {
    test.messages.push_back(cat(located(problem), "; remedy: ", problem.remedy));
  }
  if (test.messages.empty() && !check.detail.empty()) test.messages.push_back(check.detail);
  return test;
}

size_t problemCount(const ModelChecks& model) {
  size_t count = 0;
  for (const CheckOutcome& check : model.checks) count += check.problems.size();
  return count;
}

Text verdict(const CheckResult& result) {
  size_t problems = 0, failed = 0, unsupported = 0;
  for (const ModelChecks& model : result.models) {
    problems += problemCount(model);
    failed += model.status() == CheckStatus::Failed ? 1 : 0;
    unsupported += model.status() == CheckStatus::Unsupported ? 1 : 0;
  }
  const std::string models = counted(result.models.size(), "model");
  if (failed + unsupported == 0) return {models + " passed.", Tone::Good};
  if (failed == 0) return {cat(unsupported, " of ", models, " cannot be fully checked here."), Tone::Warning};
  return {cat(failed, " of ", models, " failed, with ", counted(problems, "problem"), "."), Tone::Bad};
}

}  // namespace

Document describeCheck(const CheckResult& result) {
  Document document{"onnxfold check", verdict(result)};
  const bool several = result.models.size() > 1;
  if (several) {
    std::vector<Row>& rows = document.add("Models", "llr", {"model", "result", "problems"}).table.rows;
    for (const ModelChecks& model : result.models) {
      rows.push_back({model.path, statusText(model.status()), cat(problemCount(model))});
    }
  }
  for (const ModelChecks& model : result.models) {
    Section& section = document.add(model.path, "lll", {"check", "result", "detail"});
    section.isDetail = several && model.status() == CheckStatus::Passed && model.warnings.empty();
    for (const CheckOutcome& check : model.checks) {
      addRows(check, section.table.rows);
      document.cases.push_back(testCase(model.path, check));
    }
    for (const std::string& warning : model.warnings) section.lines.emplace_back(warning, Tone::Warning);
    if (model.latency) addLatency(document, *model.latency, false);
  }
  return document;
}

}  // namespace onnxfold::report
