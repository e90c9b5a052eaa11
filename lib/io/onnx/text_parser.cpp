#include <onnx/defs/parser.h>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "io/data/foreign_file.h"
#include "io/onnx/model_file.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

/// ONNX's parser recurses without a limit. A subgraph opens two brackets; a type opens one for each level.
void checkNesting(std::string_view text) {
  constexpr int kDeepest = 2 * limits::kSubgraphDepth + 16;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '#') {
      while (i < text.size() && text[i] != '\n') ++i;
    } else if (letter == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (letter == '(' || letter == '{' || letter == '[' || letter == '<') {
      if (++depth > kDeepest)
        unsupported("it is nested deeper than the limit of ", limits::kSubgraphDepth, " subgraphs");
    } else if (letter == ')' || letter == '}' || letter == ']' || letter == '>') {
      const bool isArrow = letter == '>' && i > 0 && text[i - 1] == '=';
      if (!isArrow && depth > 0) --depth;
    }
  }
}

/// ONNX's message is a position, a copy of the line, which may be the whole file, and the cause.
std::string causeOf(const std::string& message) {
  return printable(message.substr(message.rfind('\n') + 1).substr(0, 200));
}

}  // namespace

void parseText(std::string_view text, onnx::ModelProto& proto) {
  const std::string terminated(withoutBom(text));
  require(terminated.find('\0') == std::string::npos, "holds a NUL byte, so it is not ONNX's text syntax");
  checkNesting(terminated);
  onnx::OnnxParser parser(terminated.c_str());
  std::string problem;
  try {
    const onnx::Common::Status status = parser.Parse(proto);
    if (status.IsOK()) return;
    problem = causeOf(status.ErrorMessage());
  } catch (const std::logic_error&) {
    problem = "a number is malformed or does not fit its type";
  } catch (const std::runtime_error& error) {
    problem = causeOf(error.what());
  }
  badInput("syntax error ", parser.GetCurrentPos(), ": ", problem);
}

Model parseModel(std::string_view text) {
  onnx::ModelProto proto;
  parseText(text, proto);
  std::vector<std::string> warnings;
  return importModel(proto, {}, warnings);
}

}  // namespace onnxfold
