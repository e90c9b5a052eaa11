#include "core/ir/op.h"

#include <array>
#include <unordered_map>

namespace onnxfold {
namespace {

struct Spelling {
  std::string_view domain, type;
  int since = 0;
};

constexpr std::array<Spelling, static_cast<size_t>(Op::Count)> kSpellings = {{
    {},
#define ONNXFOLD_STANDARD_OP(name, since) {"", #name, since},
#define ONNXFOLD_MICROSOFT_OP(name, type) {kMicrosoftDomain, #type, 1},
#include "core/ir/op_list.inc"
}};

using OpsByType = std::unordered_map<std::string_view, Op>;

OpsByType opsOf(std::string_view domain) {
  OpsByType ops;
  for (size_t i = 1; i < kSpellings.size(); ++i) {
    if (kSpellings[i].domain == domain) ops.emplace(kSpellings[i].type, static_cast<Op>(i));
  }
  return ops;
}

}  // namespace

bool isStandardDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

Op findOp(std::string_view domain, std::string_view type) {
  static const OpsByType standard = opsOf("");
  static const OpsByType microsoft = opsOf(kMicrosoftDomain);
  if (!isStandardDomain(domain) && domain != kMicrosoftDomain) return Op::Unknown;
  const OpsByType& ops = isStandardDomain(domain) ? standard : microsoft;
  const auto found = ops.find(type);
  return found == ops.end() ? Op::Unknown : found->second;
}

std::string_view opType(Op op) { return kSpellings[static_cast<size_t>(op)].type; }
std::string_view opDomain(Op op) { return kSpellings[static_cast<size_t>(op)].domain; }
int firstOpset(Op op) { return kSpellings[static_cast<size_t>(op)].since; }

}  // namespace onnxfold
