#include "tool/cli/interface_flags.h"

#include <algorithm>

#include "core/base/error.h"
#include "io/data/data_file.h"
#include "tool/cli/values.h"
#include "tool/driver/run/lowercase.h"

namespace onnxfold::tool {
namespace {

/// "1,2,3" or "[1, 2, 3]".
std::vector<std::string> itemsOf(std::string_view text) {
  const bool hasBrackets = text.starts_with('[') && text.ends_with(']');
  return parseList(hasBrackets ? text.substr(1, text.size() - 2) : text);
}

std::vector<double> parseReals(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string& item : itemsOf(text)) numbers.push_back(parseReal(item));
  return numbers;
}

Tensor parseTensor(const std::string& text) {
  if (text.ends_with(".npy")) return readNpy(text);
  if (text.ends_with(".pb")) return readProto(text, ValueKind::Tensor).tensor;
  if (const std::string word = lowercase(text); word == "true" || word == "false")
    return Tensor::scalar(ElementType::Bool, word == "true" ? 1 : 0);
  const std::vector<std::string> items = itemsOf(text);
  const Shape shape = items.size() == 1 && !text.starts_with('[') ? Shape() : Shape{std::ssize(items)};
  if (text.find_first_not_of("0123456789-,[] ") != std::string::npos) return Tensor::of(shape, parseReals(text));
  // A double would round the largest ones.
  Ints whole;
  for (const std::string& item : items) whole.push_back(parseInteger(item, INT64_MIN, INT64_MAX));
  return Tensor::of(shape, whole);
}

ElementType parseType(const std::string& text) {
  const Strings names = {"uint8", "int8", "uint16", "int16", "int32", "int64", "bool", "float16", "float", "double"};
  const std::string name = text == "float32" ? "float" : text == "float64" ? "double" : text;
  require(std::ranges::count(names, name) > 0, quote(text), " is none of ", join(names, ", "));
  int number = 1;
  while (typeName(elementTypeFrom(number)) != name) ++number;
  return elementTypeFrom(number);
}

ImageLayout parseLayout(const std::string& text) {
  const std::string name = lowercase(text);
  require(name == "nhwc" || name == "nchw", quote(text), " is neither nhwc nor nchw");
  return name == "nhwc" ? ImageLayout::Nhwc : ImageLayout::Nchw;
}

/// At the first '=', since either side may hold colons and a path may hold both; without one, at the last colon.
std::pair<std::string, std::string> splitPair(const std::string& text, std::string_view form) {
  const size_t sign = text.find('=');
  auto pair = sign != std::string::npos ? std::pair(text.substr(0, sign), text.substr(sign + 1)) : splitNamed(text);
  require(!pair.first.empty() && !pair.second.empty(), quote(text), " is not of the form ", form);
  return pair;
}

template <class Field, class Parse>
Flag formatFlag(std::string names, std::string value, std::string help, InputFormats& formats,
                Field InputFormat::* field, Parse parse) {
  auto set = [&formats, field, parse](const std::string& text) {
    const auto [input, setting] = splitNamed(text);
    formats[input].*field = parse(setting);
  };
  return {std::move(names), std::move(value), std::move(help), set, Flag::kRepeatable};
}

}  // namespace

std::vector<Flag> interfaceFlags(SurgeryOptions& options) {
  auto freeze = [&options](const std::string& text) {
    const auto [name, value] = splitPair(text, "NAME=VALUE");
    options.frozenInputs[name] = parseTensor(value);
  };
  auto rename = [&options](const std::string& text) {
    const auto [from, to] = splitPair(text, "OLD=NEW");
    options.renames[from] = to;
  };
  InputFormats& formats = options.inputFormats;
  return {
      {"--freeze-input", "NAME=VALUE", "make an input a constant: a number, true, false, a list, or a .npy or .pb file",
       freeze, Flag::kRepeatable},
      {"--rename", "OLD=NEW", "rename an input or an output", rename, Flag::kRepeatable},
      formatFlag("--input-type", "[NAME:]TYPE",
                 "take an input as this type, such as uint8; int32 without a name replaces every int64", formats,
                 &InputFormat::type, parseType),
      formatFlag("--input-layout", "[NAME:]nhwc|nchw", "take an image in this layout, where the model has the other",
                 formats, &InputFormat::layout, parseLayout),
      formatFlag("--mean-values,--mean", "[NAME:]A,B,C", "subtract this from an input: one number, or one per channel",
                 formats, &InputFormat::mean, parseReals),
      formatFlag("--scale-values,--std", "[NAME:]A,B,C", "then divide it by this", formats, &InputFormat::deviation,
                 parseReals),
      switchFlag("--fp32,--float32", "turn all float16 into float, inputs and outputs too", options.float32)};
}

}  // namespace onnxfold::tool
