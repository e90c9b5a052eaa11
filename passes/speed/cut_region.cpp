#include "passes/speed/cut_region.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "core/sym/analysis.h"
#include "passes/match/quantization.h"

namespace onnxfold::speed {
namespace {

std::optional<Ints> targetFor(const Node& reshape, int64_t axis, int64_t inputAxis, const Dim& size) {
  return reshapeTarget(withSize(*reshape.output().shape(), axis, size),
                       withSize(*reshape.input(0).shape(), inputAxis, size));
}

bool isProduct(const Node& node) {
  return hasTrait(node, kDotProduct) || node.is(Op::Attention) || node.is(Op::MultiHeadAttention);
}

}  // namespace

CutRegion::CutRegion(const Value& end, int64_t axis, bool takesOneEnd) {
  constexpr size_t kMaxNodes = 512;
  using Place = std::pair<const Value*, int64_t>;
  std::map<Place, size_t> readers;
  std::vector<Step> reached;
  // A value joins once all of its uses want the same entries, so readers come first.
  for (std::vector<Place> ready = {{&end, axis}}; !ready.empty() && reached.size() < kMaxNodes;) {
    const auto [value, own] = ready.back();
    ready.pop_back();
    const Node* node = value->graph() == end.graph() ? value->producer() : nullptr;
    const auto sources = node != nullptr ? sourcesOfAxis(*node, own) : std::nullopt;
    if (!sources || sources->empty() || readsDequantized(*node)) continue;
    // Cutting a weight at run time costs more than it saves.
    const bool cutsWeight = hasTrait(*node, kDotProduct) && sources->front().input == 1;
    if (cutsWeight && !mayRewriteConstant(node->input(1))) continue;
    const auto linesUp = [&](const InputAxis& source) {
      return takesOneEnd || node->input(source.input).facts().dim(source.axis) == value->facts().dim(own);
    };
    if (!std::ranges::all_of(*sources, linesUp)) continue;
    if (node->is(Op::Reshape) && !targetFor(*node, own, sources->front().axis, 1)) continue;
    reached.push_back({node, own, *sources});
    for (const auto& [input, along] : *sources) {
      const Place place(&node->input(input), along);
      if (++readers[place] == place.first->uses().size()) ready.push_back(place);
    }
  }
  std::unordered_set<const Node*> kept;
  for (auto step = reached.rbegin(); step != reached.rend(); ++step) {
    const auto isKept = [&](const InputAxis& source) {
      return kept.contains(step->node->input(source.input).producer());
    };
    if (!isProduct(*step->node) && std::ranges::none_of(step->sources, isKept)) continue;
    kept.insert(step->node);
    steps_.push_back(*step);
  }
}

std::vector<const Node*> CutRegion::nodes() const {
  std::vector<const Node*> nodes(steps_.size());
  std::ranges::transform(steps_, nodes.begin(), &Step::node);
  return nodes;
}

bool CutRegion::cutsOnlyConstants() const {
  const std::vector<const Node*> inside = nodes();
  return std::ranges::all_of(steps_, [&](const Step& step) {
    return std::ranges::all_of(step.sources, [&](const InputAxis& source) {
      const Value& input = step.node->input(source.input);
      return input.constant() != nullptr || std::ranges::count(inside, input.producer()) > 0;
    });
  });
}

const Value& CutRegion::build(Patch& patch, const Cut& cut) const {
  std::map<std::pair<const Value*, int64_t>, const Value*> cuts;
  const Value* last = nullptr;
  for (const auto& [node, axis, sources] : steps_) {
    Operands inputs = node->inputs();
    for (const auto& [input, along] : sources) {
      const Value*& made = cuts[{inputs[input], along}];
      inputs[input] = made = made != nullptr ? made : &cut(*inputs[input], along);
    }
    if (node->is(Op::Reshape)) {
      const auto target = targetFor(*node, axis, sources[0].axis, *inputs[0]->facts().dim(sources[0].axis));
      if (!target) unsupported("the new shape of ", node->describe(), " is no constant");
      last = &addReshape(patch, *inputs[0], *target);
    } else if (node->is(Op::Squeeze)) {
      // Without axes it would also drop the one that was cut down to 1.
      last = &patch.add(Op::Squeeze, {inputs[0]}, read<AxesParams>(*node));
    } else {
      last = &patch.addLike(*node, inputs).output();
    }
    cuts[{&node->output(), axis}] = last;
  }
  return *last;
}

}  // namespace onnxfold::speed
