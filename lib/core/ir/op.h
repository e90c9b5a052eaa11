#pragma once

#include <cstdint>
#include <string_view>

namespace onnxfold {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
/// The newest ai.onnx opset whose meaning is known here.
inline constexpr int kNewestOpset = 29;

enum class Op : uint16_t {
  /// A custom operator, a call of a model-local function, or any operator of an opset that is too new.
  Unknown,
#define ONNXFOLD_STANDARD_OP(name, since) name,
#define ONNXFOLD_DOMAIN_OP(name, domain, since) name,
#define ONNXFOLD_MICROSOFT_OP(name, type) name,
#include "core/ir/op_list.inc"
#undef ONNXFOLD_STANDARD_OP
#undef ONNXFOLD_DOMAIN_OP
#undef ONNXFOLD_MICROSOFT_OP
  Count
};

/// "" and "ai.onnx" are one domain.
bool isStandardDomain(std::string_view domain);
Op findOp(std::string_view domain, std::string_view type);
std::string_view opType(Op op);
std::string_view opDomain(Op op);
/// The first opset of its domain that has the operator.
int firstOpset(Op op);
/// The newest opset of a domain whose meaning is known here.
int newestOpset(std::string_view domain);

}  // namespace onnxfold
