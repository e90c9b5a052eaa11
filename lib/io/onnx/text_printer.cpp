// ONNX's own printer rounds numbers to six digits and leaves out most element types, so its text is another model.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/base/error.h"
#include "core/tensor/convert.h"
#include "io/onnx/model_file.h"
#include "io/onnx/proto.h"

namespace onnxfold {
namespace {

using onnx::AttributeProto;

constexpr int64_t kLongestUnabbreviated = 16;

bool isIdentifier(std::string_view name) {
  const auto isLetter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  return !name.empty() && isLetter(name[0]) &&
         std::all_of(name.begin(), name.end(), [&](char c) { return isLetter(c) || (c >= '0' && c <= '9'); });
}

/// Words that the parser would take for the start of a type or for a number.
bool isReserved(std::string_view name) {
  for (int type = 1; type < onnx::TensorProto::DataType_ARRAYSIZE; ++type) {
    if (name == typeName(elementTypeFrom(type))) return true;
  }
  constexpr std::array<std::string_view, 7> kWords = {"seq", "map",      "optional", "sparse_tensor",
                                                      "inf", "infinity", "nan"};
  return std::find(kWords.begin(), kWords.end(), name) != kWords.end();
}

std::string literal(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter;
  }
  return out + '"';
}

std::string name(std::string_view text) {
  return isIdentifier(text) && !isReserved(text) ? std::string(text) : literal(text);
}

template <class Real>
std::string real(Real number) {
  if (std::isnan(number)) return "nan";
  // The parser refuses a subnormal number unless its digits are exact.
  constexpr int kExactDigits = sizeof(Real) == sizeof(float) ? 112 : 767;
  std::array<char, 800> digits;
  char *first = digits.data(), *last = first + digits.size();
  const bool isSubnormal = std::fpclassify(number) == FP_SUBNORMAL;
  std::string text(first, isSubnormal
                              ? std::to_chars(first, last, number, std::chars_format::scientific, kExactDigits).ptr
                              : std::to_chars(first, last, number).ptr);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

template <class Items, class Spell>
std::string list(const Items& items, const Spell& spell, std::string_view separator = ", ") {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    out += std::exchange(before, separator);
    out += spell(item);
  }
  return out;
}

std::string integer(int64_t number) { return cat(number); }

/// As the typed fields of a TensorProto have them: small floats as bit patterns, types of 2 and 4 bits byte by byte.
std::string elements(const Tensor& lazy) {
  const Tensor tensor = lazy.materialized();
  const ElementType type = tensor.type();
  if (type == ElementType::String) return list(tensor.strings(), literal);
  if (isInteger(type) && isSigned(type) && bitWidth(type) >= 8) return list(tensor.toInts(), integer);
  if (bitWidth(type) == 6) {
    Ints patterns(tensor.size());
    for (int64_t i = 0; i < tensor.size(); ++i) patterns[i] = loadPattern(tensor.bytes().data(), i, 6);
    return list(patterns, integer);
  }
  const bool isFloat = type == ElementType::Float || type == ElementType::Complex64;
  const bool isDouble = type == ElementType::Double || type == ElementType::Complex128;
  const size_t width = isFloat ? sizeof(float) : std::clamp(bitWidth(type) / 8, 1, 8);
  const std::span<const std::byte> bytes = tensor.bytes();
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += width) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], width);
    if (at > 0) out += ", ";
    if (isFloat) {
      out += real(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    } else {
      out += isDouble ? real(std::bit_cast<double>(bits)) : cat(bits);
    }
  }
  return out;
}

std::string dimension(const onnx::TensorShapeProto::Dimension& dim) {
  if (dim.has_dim_value()) return cat(dim.dim_value());
  return dim.dim_param().empty() ? "?" : name(dim.dim_param());
}

template <class TensorType>
std::string tensorType(const TensorType& proto) {
  const std::string_view element = typeName(elementTypeFrom(proto.elem_type()));
  if (proto.has_shape() && proto.shape().dim_size() == 0) return std::string(element);
  return cat(element, "[", list(proto.shape().dim(), dimension, ","), "]");
}

std::string type(const onnx::TypeProto& proto) {
  if (proto.has_tensor_type()) return tensorType(proto.tensor_type());
  if (proto.has_sparse_tensor_type()) return cat("sparse_tensor(", tensorType(proto.sparse_tensor_type()), ")");
  if (proto.has_sequence_type()) return cat("seq(", type(proto.sequence_type().elem_type()), ")");
  if (proto.has_optional_type()) return cat("optional(", type(proto.optional_type().elem_type()), ")");
  if (!proto.has_map_type()) return "";
  const onnx::TypeProto::Map& map = proto.map_type();
  return cat("map(", typeName(elementTypeFrom(map.key_type())), ", ", type(map.value_type()), ")");
}

std::string valueInfo(const onnx::ValueInfoProto& proto) {
  const std::string spelled = type(proto.type());
  return spelled.empty() ? name(proto.name()) : cat(spelled, " ", name(proto.name()));
}

template <class Opsets>
std::string opsets(const Opsets& imports) {
  const auto one = [](const auto& opset) { return cat(literal(opset.domain()), " : ", opset.version()); };
  return cat("opset_import: [", list(imports, one), "]");
}

class Printer {
 public:
  Printer(const std::vector<Tensor>& weights, bool abbreviate)
      : weights_(stubReader(weights)), abbreviate_(abbreviate) {}

  std::string model(const onnx::ModelProto& proto) {
    Strings header = {cat("ir_version: ", proto.ir_version())};
    if (proto.opset_import_size() > 0) header.push_back(opsets(proto.opset_import()));
    if (proto.has_producer_name()) header.push_back("producer_name: " + literal(proto.producer_name()));
    if (proto.has_producer_version()) header.push_back("producer_version: " + literal(proto.producer_version()));
    if (proto.has_domain()) header.push_back("domain: " + literal(proto.domain()));
    if (proto.has_model_version()) header.push_back(cat("model_version: ", proto.model_version()));
    if (proto.has_doc_string()) header.push_back("doc_string: " + literal(proto.doc_string()));
    if (proto.metadata_props_size() > 0) {
      const auto one = [](const auto& entry) { return cat(literal(entry.key()), " : ", literal(entry.value())); };
      header.push_back(cat("metadata_props: [", list(proto.metadata_props(), one), "]"));
    }
    std::string out = cat("<", join(header, ", "), ">\n", graph(proto.graph()), "\n");
    for (const onnx::FunctionProto& local : proto.functions()) out += cat("\n", function(local), "\n");
    return out;
  }

 private:
  std::string newLine() const { return "\n" + std::string(indent_, ' '); }

  std::string tensor(const onnx::TensorProto& proto, bool isInitializer) const {
    const Tensor value = readTensor(proto, weights_);
    std::string out(typeName(value.type()));
    if (value.rank() > 0) out += cat(value.shape());
    if (isInitializer) out += cat(" ", name(proto.name()), " =");
    return cat(out, " {", abbreviate_ && value.size() > kLongestUnabbreviated ? "..." : elements(value), "}");
  }

  template <class Proto>
  std::string body(Strings declarations, const Proto& proto) {
    for (const onnx::ValueInfoProto& info : proto.value_info()) declarations.push_back(valueInfo(info));
    indent_ += 2;
    std::string out = declarations.empty() ? "" : cat(newLine(), "<", join(declarations, "," + newLine() + " "), ">");
    out += " {";
    for (const onnx::NodeProto& inner : proto.node()) out += newLine() + node(inner);
    indent_ -= 2;
    return out + newLine() + "}";
  }

  std::string graph(const onnx::GraphProto& proto) {
    Strings initializers;
    for (const onnx::TensorProto& initializer : proto.initializer()) initializers.push_back(tensor(initializer, true));
    return cat(name(proto.name()), " (", list(proto.input(), valueInfo), ") => (", list(proto.output(), valueInfo), ")",
               body(std::move(initializers), proto));
  }

  std::string function(const onnx::FunctionProto& proto) {
    std::string out = "<domain: " + literal(proto.domain());
    if (proto.has_overload()) out += ", overload: " + literal(proto.overload());
    if (proto.opset_import_size() > 0) out += ", " + opsets(proto.opset_import());
    if (proto.has_doc_string()) out += ", doc_string: " + literal(proto.doc_string());
    out += ">\n" + name(proto.name());
    Strings parameters(proto.attribute().begin(), proto.attribute().end());
    for (const AttributeProto& given : proto.attribute_proto()) parameters.push_back(attribute(given));
    if (!parameters.empty()) out += cat(" <", join(parameters, ", "), ">");
    return cat(out, " (", list(proto.input(), name), ") => (", list(proto.output(), name), ")", body({}, proto));
  }

  std::string node(const onnx::NodeProto& proto) {
    std::string out = proto.name().empty() ? "" : cat("[", name(proto.name()), "] ");
    out += list(proto.output(), name) + " = ";
    if (!proto.domain().empty()) out += proto.domain() + ".";
    out += proto.op_type();
    if (proto.has_overload()) out += ":" + proto.overload();
    if (proto.attribute_size() > 0) {
      out += cat("<", list(proto.attribute(), [&](const auto& one) { return attribute(one); }), ">");
    }
    return cat(out, "(", list(proto.input(), name), ")");
  }

  std::string attribute(const AttributeProto& proto) {
    constexpr std::array<std::string_view, 15> kTypes = {
        "undefined", "float",   "int",    "string",        "tensor",         "graph",      "floats",     "ints",
        "strings",   "tensors", "graphs", "sparse_tensor", "sparse_tensors", "type_proto", "type_protos"};
    const std::string value = proto.has_ref_attr_name() ? "@" + name(proto.ref_attr_name()) : content(proto);
    const bool needsType = proto.has_ref_attr_name() || value == "[]" || proto.type() >= AttributeProto::SPARSE_TENSOR;
    return needsType ? cat(proto.name(), ": ", kTypes.at(proto.type()), " = ", value) : cat(proto.name(), " = ", value);
  }

  std::string content(const AttributeProto& proto) {
    switch (proto.type()) {
      case AttributeProto::FLOAT: return real(proto.f());
      case AttributeProto::INT: return integer(proto.i());
      case AttributeProto::STRING: return literal(proto.s());
      case AttributeProto::TENSOR: return tensor(proto.t(), false);
      case AttributeProto::GRAPH: return graph(proto.g());
      case AttributeProto::TYPE_PROTO: return type(proto.tp());
      case AttributeProto::FLOATS: return cat("[", list(proto.floats(), real<float>), "]");
      case AttributeProto::INTS: return cat("[", list(proto.ints(), integer), "]");
      case AttributeProto::STRINGS: return cat("[", list(proto.strings(), literal), "]");
      case AttributeProto::TENSORS:
        return cat("[", list(proto.tensors(), [&](const auto& one) { return tensor(one, false); }), "]");
      case AttributeProto::GRAPHS:
        return cat("[", list(proto.graphs(), [&](const auto& one) { return graph(one); }), "]");
      case AttributeProto::TYPE_PROTOS: return cat("[", list(proto.type_protos(), type), "]");
      default:
        if (!abbreviate_) unsupported("ONNX's text syntax has no form for the sparse attribute ", quote(proto.name()));
        return "{...}";
    }
  }

  WeightReader weights_;
  bool abbreviate_;
  int indent_ = 0;
};

}  // namespace

std::string printModel(const Model& model, bool abbreviate) {
  Model copy = model.clone();
  std::vector<Tensor> weights;
  onnx::ModelProto proto;
  exportModel(copy, proto, {.weights = &weights, .keepSparse = false});
  return Printer(weights, abbreviate).model(proto);
}

}  // namespace onnxfold
