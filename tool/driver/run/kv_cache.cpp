#include "tool/driver/run/kv_cache.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/base/error.h"
#include "core/ops/tensor_params.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/run/lowercase.h"

namespace onnxfold {
namespace {

/// What "past_key_values.0.key" and "present.0.key" have in common.
std::string stemOf(const std::string& name) {
  constexpr std::array<std::string_view, 11> kFillers = {"past",    "present", "presents", "cache", "new",   "next",
                                                         "updated", "in",      "out",      "input", "output"};
  std::string text = lowercase(name);
  if (const size_t at = text.find("key_values"); at != std::string::npos) text.erase(at, 10);
  std::ranges::replace_if(text, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '.');
  Strings words = split(text, '.');
  std::erase_if(words, [&](const std::string& word) { return word.empty() || std::ranges::count(kFillers, word) > 0; });
  return join(words, ".");
}

bool isNamedAsCache(const Value& input) { return mentions(input.name(), "past") || mentions(input.name(), "cache"); }

/// The last dynamic axis that is no size of the sequence, as the batch is.
std::optional<size_t> lengthAxisOf(const Value& past, const Value& sequence) {
  const Dims dims = declaredDims(past);
  for (size_t axis = dims.size() - 1; axis > 0; --axis) {
    if (dims[axis].isConstant() || dims[axis] == declaredDims(sequence)[0]) continue;
    const bool isNamedBatch = dims[axis].symbolName().value_or("").starts_with("batch");
    if (!isNamedBatch && (dims[axis].symbolName() || isInteger(sequence.type()))) return axis;
  }
  return std::nullopt;
}

/// The output that is `past` with something appended.
std::optional<KvCache::Entry> appendedTo(const Value& past) {
  for (const Use& use : past.uses()) {
    if (use.node == nullptr || !use.node->is(Op::Concat) || use.node->graph() != past.graph()) continue;
    const auto params = tryRead<AxisParams>(*use.node);
    const auto output = std::ranges::find(past.graph()->outputs(), &use.node->output());
    if (!params || output == past.graph()->outputs().end() || past.facts().dim(params->axis).value_or(0).isConstant())
      continue;
    return KvCache::Entry{&past, static_cast<size_t>(output - past.graph()->outputs().begin()),
                          static_cast<size_t>((params->axis + *past.rank()) % *past.rank())};
  }
  return std::nullopt;
}

bool belongsToEncoder(const Value& input) {
  const Dims dims = declaredDims(input);
  return mentions(input.name(), "encoder") ||
         (!dims.empty() && mentions(std::string(dims.back().symbolName().value_or("")), "encoder"));
}

void findSequenceInputs(const Graph& graph, KvCache& cache) {
  for (const Value* input : graph.inputs()) {
    if (input->initializer() != nullptr || !input->facts().isTensor() || belongsToEncoder(*input)) continue;
    const InputDomain domain = findInputDomain(*input);
    if (domain.isPosition) {
      cache.positions.push_back(input);
    } else if (input->type() == ElementType::Bool && isNamedAsCache(*input)) {
      cache.branchSwitch = input;
    } else if (input->rank() < 2 || isNamedAsCache(*input)) {
      continue;
    } else if (domain.isMask) {
      cache.masks.push_back(input);
    } else if (cache.tokens == nullptr && isInteger(input->type()) && input->rank() == 2 &&
               !mentions(input->name(), "type")) {
      cache.sequence = cache.tokens = input;
    } else if (cache.sequence == nullptr) {
      cache.sequence = input;
    }
  }
}

std::optional<size_t> findLogits(const Graph& graph, const KvCache& cache) {
  std::optional<size_t> logits;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value& output = *graph.outputs()[i];
    if (mentions(output.name(), "logit") && isFloating(output.type())) return i;
    const bool isPresent = std::ranges::count(cache.entries, i, &KvCache::Entry::present) > 0;
    if (!logits && !isPresent && isFloating(output.type()) && !mentions(output.name(), "hidden")) logits = i;
  }
  return logits;
}

}  // namespace

const KvCache::Entry* KvCache::entryOf(const Value& input) const {
  const auto entry = std::ranges::find(entries, &input, &Entry::past);
  return entry != entries.end() ? &*entry : nullptr;
}

KvCache findKvCache(const Graph& graph) {
  KvCache cache;
  findSequenceInputs(graph, cache);
  if (cache.sequence == nullptr) return {};
  std::unordered_map<std::string, size_t> outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) outputs.emplace(stemOf(graph.outputs()[i]->name()), i);
  for (const Value* input : graph.inputs()) {
    if (input->initializer() != nullptr || !input->facts().isTensor() || input->rank() < 3) continue;
    const auto present = isNamedAsCache(*input) ? outputs.find(stemOf(input->name())) : outputs.end();
    if (present != outputs.end()) {
      cache.entries.push_back(
          {input, present->second, belongsToEncoder(*input) ? std::nullopt : lengthAxisOf(*input, *cache.sequence)});
    } else if (const auto entry = input != cache.sequence ? appendedTo(*input) : std::nullopt) {
      if (cache.tokens != nullptr || mentions(graph.outputs()[entry->present]->name(), "present"))
        cache.entries.push_back(*entry);
    }
  }
  if (std::ranges::none_of(cache.entries, [](const KvCache::Entry& entry) { return entry.lengthAxis.has_value(); }))
    return {};
  cache.logits = findLogits(graph, cache);
  return cache;
}

}  // namespace onnxfold
