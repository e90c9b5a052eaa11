#include "runtime/cpu/cpu_backend.h"

#include <algorithm>
#include <chrono>

#include "runtime/cpu/kernels/gemm_kernels.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold {
namespace {

using namespace cpu;

bool serves(const CpuOperator& entry, Op op) { return std::ranges::find(entry.ops, op) != entry.ops.end(); }

/// The first entry that takes the node. If there is none, `refusal` is the first one's reason.
const CpuOperator* findOperator(const Node& node, std::string& refusal) {
  for (const CpuOperator& entry : cpuOperators()) {
    if (!serves(entry, node.op())) continue;
    std::string reason = entry.validate(node);
    if (reason.empty()) return &entry;
    if (refusal.empty()) refusal = std::move(reason);
  }
  if (refusal.empty()) refusal = "the operator has no tuned kernel";
  return nullptr;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const CpuContext& context) : context_(context) {}

  std::string_view name() const override { return "cpu"; }
  std::string device() const override { return std::string(isaName(context_.isa)); }

  std::string validate(const Node& node) const override {
    std::string refusal;
    return findOperator(node, refusal) ? std::string() : refusal;
  }

  Step lower(const Node& node, const Lowering& lowering) override {
    std::string refusal;
    const CpuOperator* entry = findOperator(node, refusal);
    if (!entry) unsupported(refusal);
    return entry->lower(node, lowering, context_);
  }

  std::unique_ptr<Kernel> makeCopy() override { return makeCpuCopy(context_); }
  std::unique_ptr<Memory> allocate(size_t bytes) override { return allocateHostMemory(bytes); }

 private:
  CpuContext context_;
};

}  // namespace

std::unique_ptr<Backend> makeCpuBackend(const RuntimeOptions& options, ThreadPool& pool) {
  return std::make_unique<CpuBackend>(CpuContext{pool, chooseIsa(options.isa), options.shortLived});
}

bool hasCpuKernel(Op op) {
  return std::ranges::any_of(cpuOperators(), [op](const CpuOperator& entry) { return serves(entry, op); });
}

std::vector<std::string> cpuInstructionSets() {
  std::vector<std::string> names;
  for (Isa isa : supportedIsas()) names.emplace_back(isaName(isa));
  return names;
}

double measureCpuPeak(const std::string& isa) {
  // Many short tries, so that one of them runs undisturbed.
  constexpr int kTries = 100;
  constexpr int64_t kRounds = 50'000;
  const GemmKernels& kernels = gemmKernels(chooseIsa(isa));
  double best = 0;
  for (int i = 0; i < kTries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const double flops = kernels.saturateMultipliers(kRounds);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, flops / time.count());
  }
  return best;
}

}  // namespace onnxfold
