#include "tool/driver/report/escape.h"

#include <cctype>

#include "core/base/text.h"

namespace onnxfold::report {
namespace {

void replaceAll(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  if (done > 0) text = result.append(text, done);
}

bool isWordLetter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

bool isMarkdownSyntax(std::string_view text, size_t at) {
  const char before = at > 0 ? text[at - 1] : ' ', after = at + 1 < text.size() ? text[at + 1] : ' ';
  switch (text[at]) {
    case '_': return !isWordLetter(before) || !isWordLetter(after);
    // Links and emoji.
    case ':': return after != ' ';
    case '.':
    case ')':
      return text.substr(0, at).ends_with("www") || (after == ' ' && before >= '0' && before <= '9' &&
                                                     text.find_last_not_of("0123456789", at - 1) == text.npos);
    case '-':
    case '+':
    case '=': return at == 0 && (after == ' ' || after == text[at]);
    default: return std::string_view("\\`*[]|~$#").find(text[at]) != std::string_view::npos;
  }
}

}  // namespace

std::string escapeTerminal(std::string_view text) {
  std::string result = printable(text);
  const size_t start = result.find_first_not_of(' ');
  if (start != std::string::npos && result.compare(start, 2, "::") == 0) result.replace(start, 1, "\\x3a");
  replaceAll(result, "##[", "##\\x5b");
  return result;
}

std::string escapeMarkup(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += letter;
    }
  }
  // XML forbids U+FFFE and U+FFFF.
  replaceAll(result, "\xef\xbf\xbe", R"(\xef\xbf\xbe)");
  replaceAll(result, "\xef\xbf\xbf", R"(\xef\xbf\xbf)");
  return result;
}

std::string escapeScriptJson(std::string json) {
  replaceAll(json, "<", "\\u003c");
  return json;
}

std::string escapeMarkdown(std::string_view text) {
  const std::string clean = printable(text);
  std::string result;
  for (size_t at = 0; at < clean.size(); ++at) {
    switch (clean[at]) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += result.ends_with('-') ? ">" : "&gt;"; break;
      // A zero-width space keeps a name from notifying whoever has it on GitHub.
      case '@': result += "@&#8203;"; break;
      default:
        if (isMarkdownSyntax(clean, at)) result += '\\';
        result += clean[at];
    }
  }
  return result;
}

std::string escapeAnnotation(std::string_view text, bool isProperty) {
  std::string result = printable(text);
  replaceAll(result, "%", "%25");
  if (!isProperty) return result;
  replaceAll(result, ":", "%3A");
  replaceAll(result, ",", "%2C");
  return result;
}

}  // namespace onnxfold::report
