#pragma once

#include <string>
#include <string_view>

/// One escaper per format. Each gives one line that shows as the text that went in. JSON's is nlohmann's.
namespace onnxfold::report {

/// Also for CI logs, which would take some lines for commands.
std::string escapeTerminal(std::string_view text);
/// For HTML, SVG and XML, in text and in quoted attributes.
std::string escapeMarkup(std::string_view text);
/// For JSON inside a script element, which a "<" could end.
std::string escapeScriptJson(std::string json);
/// For GitHub's Markdown, in paragraphs and table cells.
std::string escapeMarkdown(std::string_view text);
/// For the message of a GitHub workflow command, or with `isProperty` for its file or title.
std::string escapeAnnotation(std::string_view text, bool isProperty);

}  // namespace onnxfold::report
