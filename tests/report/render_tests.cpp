#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tool/driver/report/charts.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/numbers.h"
#include "tool/driver/report/render.h"
#include "tool/driver/report/rewrite_card.h"

namespace onnxfold::report {

TEST_CASE("each escaper leaves plain text") {
  CHECK(escapeMarkup("<a href=\"x\">'&") == "&lt;a href=&quot;x&quot;&gt;&#39;&amp;");
  CHECK(escapeMarkup("\x01\xef\xbf\xbf") == R"(\x01\xef\xbf\xbf)");
  CHECK(escapeMarkdown("a|b *c* [d](e) `f` $g$ <i>") == R"(a\|b \*c\* \[d\](e) \`f\` \$g\$ &lt;i&gt;)");
  CHECK(escapeMarkdown("_conv_1_ http://x www.x @you") == R"(\_conv_1\_ http\://x www\.x @&#8203;you)");
  CHECK(escapeMarkdown("1. 1.5 ms") == R"(1\. 1.5 ms)");
  CHECK(escapeTerminal(" ::error::x ##[group] a::b") == R"( \x3a:error::x ##\x5bgroup] a::b)");
  CHECK(escapeScriptJson(R"(["</script>"])") == "[\"\\u003c/script>\"]");
  CHECK(escapeAnnotation("5%: a,b", true) == "5%25%3A a%2Cb");
}

TEST_CASE("numbers keep three digits across their units") {
  CHECK(duration(0.0421) == "42.1 us");
  CHECK(duration(0.99999) == "1.00 ms");
  CHECK(duration(1500) == "1.50 s");
  CHECK(metric(999) == "999");
  CHECK(metric(999'999) == "1.00 M");
  CHECK(metric(8.2e9, "FLOP") == "8.20 GFLOP");
}

TEST_CASE("the terminal aligns wide letters, cuts long tables, and has colour only when asked") {
  Document document{"title", {"fine", Tone::Good}};
  Section& section = document.add("Table", "lr", {"name", "n"});
  section.table.rows = {{"\u5165\u529b", "1"}, {"\u00e9", "100"}, {"hidden", "2"}};
  section.briefRows = 2;
  CHECK(renderTerminal(document, {}) ==
        "Table\n  name    n\n  \u5165\u529b    1\n  \u00e9     100\n  and 1 more (-v shows all)\n\nfine\n");
  const std::string full = renderTerminal(document, {.colour = true, .everything = true});
  CHECK(full.find("hidden") != std::string::npos);
  CHECK(full.ends_with("\x1b[32mfine\x1b[0m\n"));
}

TEST_CASE("a rewrite is drawn with producers above their users, in whichever order they are listed") {
  const std::string svg = drawRewrite({.removed = {{"Conv", "c", {"t"}, {"y"}}, {"Pad", "p", {"x"}, {"t"}}}});
  CHECK(svg.find(R"(y="22">Pad<)") != std::string::npos);
  CHECK(svg.find(R"(y="68">Conv<)") != std::string::npos);
  CHECK(svg.find("no node") != std::string::npos);
}

TEST_CASE("the plot of errors has a place for none and for an infinite one") {
  const std::string chart = drawErrors({{"a", "A", "Add", 0}, {"b", "B", "Add", 1e-5}, {"c", "C", "Add", INFINITY}});
  CHECK(chart.find(R"(height="15.00" data-node="A")") != std::string::npos);
  CHECK(chart.find(R"(height="1000.00" data-node="C")") != std::string::npos);
  CHECK(chart.find("<span>1e-5</span>") != std::string::npos);
}

TEST_CASE("a page keeps a failed row and its continuation, however long the table") {
  Document document;
  std::vector<Row>& rows = document.add("Checks", "ll").table.rows;
  rows.assign(20'001, {"a", "passed"});
  rows.insert(rows.end(), {{"b", {"failed", Tone::Bad}}, {"", "remedy"}, {"c", "beyond"}});
  const std::string page = renderHtml(document);
  CHECK(page.find(R"(<tr><td class="l ">b</td><td class="l bad">failed<)") != std::string::npos);
  CHECK(page.find(R"(<tr><td class="l "></td><td class="l ">remedy<)") != std::string::npos);
  CHECK(page.find(">beyond<") == std::string::npos);
  CHECK(page.find("The JSON report has 2 more.") != std::string::npos);
}

TEST_CASE("latency on the user's runtime comes first") {
  BenchResult result;
  result.measurements = {{.backend = "cpu", .models = {{.path = "m", .medianMs = 1}}},
                         {.backend = "onnxruntime", .models = {{.path = "m", .medianMs = 2}}}};
  const Document document = describeBench(result, false);
  CHECK(document.findings.at(0).text == "On ONNX Runtime: 2.00 ms in the median.");
  CHECK(document.findings.at(1).text == "On onnxfold's cpu backend: 1.00 ms in the median.");
  CHECK(document.sections.at(0).title.starts_with("Latency on ONNX Runtime"));
}

}  // namespace onnxfold::report
