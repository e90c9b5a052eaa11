#include "runtime/reference/listing.h"

#include "runtime/reference/reference.h"

namespace onnxfold {
namespace {

OperatorSupport::Way wayOf(Op op) {
  using enum OperatorSupport::Way;
  if (hasReferenceKernel(op)) return Kernel;
  // ONNX defines all others that have no kernel as functions.
  return op == Op::ImageDecoder || op == Op::RegexFullMatch ? None : FunctionBody;
}

std::string_view gapsOf(Op op) {
  switch (op) {
    case Op::Constant: return "sparse values";
    case Op::DequantizePacked: return "the formats iq1, iq2 and iq3";
    case Op::StringNormalizer: return "changing the case of text outside ASCII";
    case Op::MatMulNBits: return "widths other than 2, 4 and 8 bits";
    case Op::MsAttention:
    case Op::QAttention: return "do_rotary, past_present_share_buffer, masks of rank 4";
    case Op::MultiHeadAttention: return "past_sequence_length, cache_indirection";
    default: return "";
  }
}

}  // namespace

std::vector<OperatorSupport> listOperators() {
  std::vector<OperatorSupport> list;
  for (int number = 1; number < static_cast<int>(Op::Count); ++number) {
    const auto op = static_cast<Op>(number);
    list.push_back({op, wayOf(op), gapsOf(op)});
  }
  return list;
}

}  // namespace onnxfold
