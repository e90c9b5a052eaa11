#include <catch2/catch_test_macros.hpp>

#include "core/base/text.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/render.h"

namespace onnxfold::report {
namespace {

CheckOutcome failed(const char* check, size_t problems, const std::string& message = "wrong") {
  return {check, CheckStatus::Failed, std::vector<Problem>(problems, {"", message, "mend it"})};
}

bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("Markdown fits a GitHub comment, and keeps the failures") {
  CheckResult result;
  for (int i = 0; i < 2000; ++i) result.models.push_back({cat("good", i), {{"load"}, {"spec"}}});
  result.models.push_back({"last", {failed("weights", 300), failed("size", 1, "too large")}});
  const std::string text = renderMarkdown(describeCheck(result));
  CHECK(text.size() < 65'536);
  for (const char* part : {"| last | **FAILED** | 301 |", "### last", "too large", "more sections."})
    CHECK(has(text, part));
  CHECK(text.ends_with("</sub>\n"));
}

TEST_CASE("Markdown fits whatever the length of its texts, and cuts no letter in two") {
  std::string huge = "x";
  for (int i = 0; i < 30'000; ++i) huge += "@\u5165";
  Document document{huge, huge, std::vector<Text>(100, huge)};
  document.add(huge, "ll", {huge, huge}).table.rows.assign(100, {huge, huge});
  document.add("short").lines = {"still here"};
  const std::string text = renderMarkdown(document);
  CHECK(text.size() < 65'536);
  CHECK(has(text, "still here"));
  CHECK(!has(text, "\\x"));
}

TEST_CASE("the ten annotations are the worst ten") {
  CheckResult result;
  result.models.push_back({"custom", {{"operators", CheckStatus::Unsupported, {{"", "unknown", "skip it"}}}}});
  result.models.push_back({"many", {failed("allowed-ops", 40)}});
  result.models.push_back({"large", {failed("size", 1)}});
  result.models.push_back({"broken", {failed("load", 1)}});
  const std::vector<std::string> lines = split(renderAnnotations(describeCheck(result)), '\n');
  REQUIRE(lines.size() == 12);
  CHECK(lines[0].starts_with("::error file=broken,"));
  CHECK(lines[1].starts_with("::error file=many,"));
  CHECK(lines[2].starts_with("::error file=large,"));
  CHECK(lines[9].starts_with("::error file=many,"));
  CHECK(lines[10] == "::notice title=onnxfold::The log has 33 more problems.");
}

}  // namespace onnxfold::report
