#include <algorithm>
#include <array>
#include <span>
#include <tuple>

#include "core/base/text.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/render.h"

namespace onnxfold::report {
namespace {

using Outcome = TestCase::Outcome;

std::string totals(std::span<const TestCase> cases) {
  const auto count = [&](Outcome outcome) {
    return std::count_if(cases.begin(), cases.end(), [&](const TestCase& each) { return each.outcome == outcome; });
  };
  double ms = 0;
  for (const TestCase& each : cases) ms += each.ms;
  return cat(" tests=\"", cases.size(), "\" failures=\"", count(Outcome::Failed), "\" errors=\"", count(Outcome::Error),
             "\" skipped=\"", count(Outcome::Skipped), "\" time=\"", fixed(ms / 1000, 3), '"');
}

std::string testCase(const TestCase& test) {
  std::string out = cat("    <testcase classname=\"", escapeMarkup(test.suite), "\" name=\"", escapeMarkup(test.name),
                        "\" time=\"", fixed(test.ms / 1000, 3), '"');
  if (test.outcome == Outcome::Passed && test.messages.empty()) return out + "/>\n";
  std::string body;
  for (const std::string& message : test.messages) body += cat(body.empty() ? "" : "\n", escapeMarkup(message));
  if (test.outcome == Outcome::Passed) return cat(out, "><system-out>", body, "</system-out></testcase>\n");
  const char* tag = test.outcome == Outcome::Failed ? "failure" : test.outcome == Outcome::Error ? "error" : "skipped";
  const std::string first = test.messages.empty() ? "" : escapeMarkup(test.messages.front());
  return cat(out, "><", tag, " message=\"", first, "\">", body, "</", tag, "></testcase>\n");
}

/// GitHub shows no more errors for one step.
constexpr size_t kMaxAnnotations = 10;
/// From a model that is broken to one that is wrong. The gates come after these.
constexpr std::array<std::string_view, 6> kWorstChecks = {"load", "spec", "shapes", "run", "weights", "baseline"};

struct Annotation {
  /// Lower is worse. Each check's first problem goes before any second one, so one bad model does not hide the others.
  auto rank() const {
    return std::tuple(test->outcome != Outcome::Failed, message, std::ranges::find(kWorstChecks, test->name));
  }

  const TestCase* test;
  size_t message;
};

}  // namespace

std::string renderJUnit(const Document& document) {
  const std::vector<TestCase>& cases = document.cases;
  std::string out = cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"", escapeMarkup(document.title),
                        '"', totals(cases), ">\n");
  for (auto first = cases.begin(); first != cases.end();) {
    const auto end = std::find_if(first, cases.end(), [&](const TestCase& each) { return each.suite != first->suite; });
    out += cat("  <testsuite name=\"", escapeMarkup(first->suite), '"', totals({first, end}), ">\n");
    for (; first != end; ++first) out += testCase(*first);
    out += "  </testsuite>\n";
  }
  return out + "</testsuites>\n";
}

std::string renderAnnotations(const Document& document) {
  std::vector<Annotation> all;
  for (const TestCase& test : document.cases) {
    if (test.outcome != Outcome::Failed && test.outcome != Outcome::Error) continue;
    for (size_t i = 0; i < test.messages.size(); ++i) all.push_back({&test, i});
  }
  std::ranges::stable_sort(all, {}, &Annotation::rank);
  std::string out;
  for (const auto& [test, message] : std::span(all).first(std::min(all.size(), kMaxAnnotations))) {
    out += cat("::error file=", escapeAnnotation(test->suite, true),
               ",title=", escapeAnnotation("onnxfold " + test->name, true),
               "::", escapeAnnotation(test->messages[message], false), '\n');
  }
  if (all.size() > kMaxAnnotations)
    out += cat("::notice title=onnxfold::The log has ", counted(all.size() - kMaxAnnotations, "more problem"), ".\n");
  return out;
}

}  // namespace onnxfold::report
