#include "tests/passes/text_case.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "core/base/checked.h"
#include "core/base/random.h"
#include "io/onnx/model_file.h"
#include "io/onnx/onnx_library.h"

namespace onnxfold::test {
namespace {

using Settings = std::map<std::string, std::string>;

Strings splitAtAny(const std::string& text, const char* separators) {
  Strings words;
  for (size_t start = text.find_first_not_of(separators); start != std::string::npos;) {
    const size_t end = text.find_first_of(separators, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return words;
}

/// "a=1 b=2 | a=3" as one map per alternative. There is always at least one.
std::vector<Settings> alternatives(const std::string& text) {
  std::vector<Settings> result;
  for (const std::string& part : splitAtAny(text, "|")) {
    Settings& settings = result.emplace_back();
    for (const std::string& word : splitAtAny(part, " ")) {
      const size_t equals = word.find('=');
      settings[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }
  if (result.empty()) result.emplace_back();
  return result;
}

class InputGenerator {
 public:
  InputGenerator(Settings shapes, Settings values, uint64_t seed)
      : shapes_(std::move(shapes)), values_(std::move(values)), random_(seed) {}

  Tensor generate(const Value& input) {
    const Shape shape = shapeOf(input);
    const auto [low, high] = rangeOf(input);
    std::vector<double> values(elementCount(shape));
    for (double& value : values) {
      value = isFloating(input.type())
                  ? random_.uniform(low, high)
                  : static_cast<double>(random_.between(static_cast<int64_t>(low), static_cast<int64_t>(high)));
    }
    return Tensor::ofDoubles(input.type(), shape, values);
  }

 private:
  Shape shapeOf(const Value& input) {
    Shape shape;
    if (shapes_.contains(input.name())) {
      for (const std::string& size : splitAtAny(shapes_[input.name()], ",")) shape.push_back(std::stoll(size));
      return shape;
    }
    require(input.shape().has_value(), "the input ", input.name(), " needs a `# shapes:` line");
    for (const Dim& dim : *input.shape()) {
      const auto next = static_cast<int64_t>(symbols_.size()) + 2;
      shape.push_back(dim.isConstant() ? dim.value() : symbols_.try_emplace(dim.toString(), next).first->second);
    }
    return shape;
  }

  std::pair<double, double> rangeOf(const Value& input) {
    if (values_.contains(input.name())) {
      const std::string& text = values_[input.name()];
      const size_t dots = text.find("..");
      const double low = std::stod(text.substr(0, dots));
      return {low, dots == std::string::npos ? low : std::stod(text.substr(dots + 2))};
    }
    const ElementType type = input.type();
    if (type == ElementType::Bool) return {0, 1};
    if (isInteger(type) && bitWidth(type) <= 8) return {lowestValue(type), highestValue(type)};
    return {isInteger(type) && !isSigned(type) ? 0 : -2, 2};
  }

  Settings shapes_, values_;
  std::map<std::string, int64_t> symbols_;
  Random random_;
};

bool hasModelHeader(const std::string& text) { return text.find("ir_version") != std::string::npos; }

std::string withModelHeader(const TextCase& test, const std::string& text) {
  if (hasModelHeader(text)) return text;
  if (hasModelHeader(test.before)) return test.before.substr(0, test.before.find('>') + 1) + text;
  const int opset = std::stoi(test.header("opset", "18"));
  const bool microsoft = text.find(kMicrosoftDomain) != std::string::npos;
  return cat("<ir_version: ", opset >= 23 ? 11 : 10, ", opset_import: [\"\" : ", opset,
             microsoft ? ", \"com.microsoft\" : 1" : "", "]>\n", text);
}

Model parseWithWeights(const TextCase& test, const std::string& text) {
  Model model = parseModel(withModelHeader(test, text));
  InputGenerator generator({}, alternatives(test.header("values")).front(), 0);
  for (const std::string& name : test.words("weights")) {
    const std::vector<Value*>& inputs = model.graph->inputs();
    const auto found = std::find_if(inputs.begin(), inputs.end(), [&](Value* input) { return input->name() == name; });
    if (found != inputs.end()) model.graph->freeze(**found, generator.generate(**found));
  }
  return model;
}

Strings readLines(const std::filesystem::path& file) {
  std::ifstream stream(file);
  Strings lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// The key and the value of a "# key: value" line. The key is empty for any other line.
std::pair<std::string, std::string> parseHeader(const std::string& line) {
  static const std::set<std::string> kKeys = {"case",      "after",  "why",   "passes",  "enable", "skip",
                                              "keep",      "target", "opset", "weights", "shapes", "values",
                                              "tolerance", "run",    "miss",  "ops"};
  const size_t colon = line.find(':');
  if (!line.starts_with("# ") || colon == std::string::npos || line.find(' ', 2) < colon) return {};
  const std::string key = line.substr(2, colon - 2);
  require(kKeys.contains(key), "unknown header: ", line);
  return {key, line.substr(std::min(colon + 2, line.size()))};
}

}  // namespace

std::string TextCase::header(const std::string& key, const std::string& fallback) const {
  return headers.contains(key) ? headers.at(key).back() : fallback;
}

Strings TextCase::words(const std::string& key) const { return splitAtAny(header(key), " ,"); }

RewriteOptions TextCase::options() const {
  RewriteOptions result;
  result.target = Target::named(header("target", "standard"));
  result.only = words("passes");
  result.enable = words("enable");
  result.skip = words("skip");
  for (const std::string& name : words("keep")) result.keep.insert(name);
  result.explain = true;
  result.schemas = &onnxSchemas();
  return result;
}

Model TextCase::original() const { return parseWithWeights(*this, before); }

Model TextCase::expected() const {
  std::string text = after;
  const size_t arrow = text.find("=>");
  if (arrow == std::string::npos || arrow > text.find('{')) {
    text = before.substr(0, before.find(')', before.find("=>")) + 1) + text;
  }
  const size_t inputs = text.find('(') + 1;
  text.insert(inputs, text[inputs] == ')' ? "float _" : "float _, ");
  return parseWithWeights(*this, text);
}

std::vector<Feed> TextCase::feeds(const Model& model) const {
  constexpr int kRunsPerAlternative = 2;
  std::vector<Feed> result;
  for (const Settings& shapes : alternatives(header("shapes"))) {
    for (const Settings& values : alternatives(header("values"))) {
      for (int run = 0; run < kRunsPerAlternative; ++run) {
        InputGenerator generator(shapes, values, result.size() + 1);
        Feed& feed = result.emplace_back();
        for (const Value* input : model.graph->inputs()) feed[input->name()] = generator.generate(*input);
      }
    }
  }
  return result;
}

std::vector<TextCase> readCases(const std::filesystem::path& file) {
  std::vector<TextCase> cases(1);
  cases.front().title = file.string();
  bool inAfter = false;
  for (const std::string& line : readLines(file)) {
    const auto [key, value] = parseHeader(line);
    if (key == "case") {
      cases.push_back({cat(file.string(), ": ", value), "", "", cases.front().headers});
      inAfter = false;
    } else if (key == "after") {
      inAfter = true;
      cases.back().after = value + "\n";
    } else if (!key.empty()) {
      cases.back().headers[key].push_back(value);
    } else if (!line.starts_with('#')) {
      (inAfter ? cases.back().after : cases.back().before) += line + "\n";
    }
  }
  if (cases.size() > 1 && cases.front().before.find('{') == std::string::npos) cases.erase(cases.begin());
  return cases;
}

}  // namespace onnxfold::test
