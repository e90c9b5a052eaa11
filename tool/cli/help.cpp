#include "tool/cli/help.h"

#include <algorithm>

#include "core/base/text.h"

namespace onnxfold::tool {
namespace {

constexpr size_t kHelpWidth = 110, kSynopsisWidth = 28;

std::string render(const report::Document& document, const std::vector<std::string>& examples,
                   report::TerminalStyle style) {
  style.width = style.width == 0 ? kHelpWidth : std::min(style.width, kHelpWidth);
  const std::string text = report::renderTerminal(document, style);
  // Examples are to be pasted, so they never wrap.
  style.width = 0;
  report::Document last;
  last.add("Examples").lines.assign(examples.begin(), examples.end());
  return cat(text, '\n', report::renderTerminal(last, style));
}

void addGroup(report::Document& document, const FlagGroup& group) {
  std::vector<report::Row>& rows = document.add(group.title, "ll").table.rows;
  for (const Flag& flag : group.flags) {
    std::string synopsis = flag.synopsis(), help = flagHelp(flag);
    if (synopsis.size() > kSynopsisWidth && !flag.choices.empty()) {
      synopsis = flag.name() + " NAME";
      const auto isMentioned = [&](const std::string& choice) { return flag.help.find(choice) != std::string::npos; };
      if (!std::all_of(flag.choices.begin(), flag.choices.end(), isMentioned))
        help = cat(join(flag.choices, ", "), ": ", help);
    }
    synopsis.resize(std::max(synopsis.size(), kSynopsisWidth), ' ');
    rows.push_back({synopsis, help});
  }
}

}  // namespace

std::string flagHelp(const Flag& flag) {
  const bool saysRepeatable = flag.has(Flag::kRepeatable) && !flag.isPositional() && flag.value != "A,B";
  return saysRepeatable ? flag.help + " (repeatable)" : flag.help;
}

std::string overview(report::TerminalStyle style) {
  report::Document document;
  document.add("").lines = {"onnxfold makes ONNX models smaller and faster, and verifies that they compute the same.",
                            "", "Usage: onnxfold COMMAND [FLAGS]"};
  std::vector<report::Row>& rows = document.add("Commands", "ll").table.rows;
  for (const CommandInfo& info : allCommands()) {
    if (!info.isHidden) rows.push_back({cat(info.name, ' ', info.usage), info.summary});
  }
  document.add("Exit status", "ll").table.rows = {
      {"0", "done; whatever was checked holds"},
      {"1", "a check failed"},
      {"2", "a wrong call, an input that cannot be read, or a failed write"},
      {"3", "it cannot be done here: an operator, a device or a limit"}};
  return render(document,
                {"onnxfold example mobilenet-v2 -o model.onnx", "onnxfold optimize model.onnx -o small.onnx",
                 "onnxfold optimize --help"},
                style);
}

std::string commandHelp(const CommandInfo& info, report::TerminalStyle style) {
  report::Document document;
  document.add("").lines = {cat("onnxfold ", info.name, ": ", info.summary), "",
                            cat("Usage: onnxfold ", info.name, info.usage.empty() ? "" : " ", info.usage, " [FLAGS]")};
  for (const FlagGroup& group : info.make()->flags()) addGroup(document, group);
  addGroup(document, Console().flags());
  return render(document, info.examples, style);
}

}  // namespace onnxfold::tool
