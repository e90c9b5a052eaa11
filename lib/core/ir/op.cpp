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
#define ONNXFOLD_DOMAIN_OP(name, domain, since) {domain, #name, since},
#define ONNXFOLD_MICROSOFT_OP(name, type) {kMicrosoftDomain, #type, 1},
#include "core/ir/op_list.inc"
}};

using OpsByType = std::unordered_map<std::string_view, Op>;

std::unordered_map<std::string_view, OpsByType> opsByDomain() {
  std::unordered_map<std::string_view, OpsByType> ops;
  for (size_t i = 1; i < kSpellings.size(); ++i)
    ops[kSpellings[i].domain].emplace(kSpellings[i].type, static_cast<Op>(i));
  return ops;
}

}  // namespace

bool isStandardDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

Op findOp(std::string_view domain, std::string_view type) {
  static const auto domains = opsByDomain();
  const auto ops = domains.find(isStandardDomain(domain) ? "" : domain);
  if (ops == domains.end()) return Op::Unknown;
  const auto found = ops->second.find(type);
  return found == ops->second.end() ? Op::Unknown : found->second;
}

std::string_view opType(Op op) { return kSpellings[static_cast<size_t>(op)].type; }
std::string_view opDomain(Op op) { return kSpellings[static_cast<size_t>(op)].domain; }
int firstOpset(Op op) { return kSpellings[static_cast<size_t>(op)].since; }
int newestOpset(std::string_view domain) {
  return isStandardDomain(domain) ? kNewestOpset : domain == kMlDomain ? 5 : 1;
}

}  // namespace onnxfold
