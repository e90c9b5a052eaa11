#include "passes/match/values.h"
#include "passes/pad/border.h"
#include "passes/pad/pad.h"

namespace onnxfold {
namespace padding {
namespace {

template <class Params>
Outcome spellOutPads(const Node& node, Patch& patch) {
  std::optional<Params> params = tryRead<Params>(node);
  const std::optional<Dims>& shape = node.input(0).shape();
  if (!params || params->window.autoPad == AutoPad::NotSet || !shape || node.outputCount() != 1) return noMatch();
  const Window& window = params->window;
  if (shape->size() != window.rank() + 2) return noMatch();
  if (window.autoPad == AutoPad::Valid ? window.ceilMode : !sameIsPortable(window)) {
    return miss(node, "it has an auto_pad whose meaning depends on the runtime");
  }
  const std::optional<Window> resolved = window.withExplicitPads(Dims(shape->begin() + 2, shape->end()));
  if (!resolved) return miss(node, "it has an auto_pad whose amount depends on a size that is not known");
  params->window = *resolved;
  return patch.replace(node, *params, node.inputs());
}

}  // namespace
}  // namespace padding

Pass explicitPadsPass() {
  return {.name = "explicit-pads",
          .description = "Replaces auto_pad by pads where the amounts are known, for importers that lack it.",
          .phase = Phase::Target,
          .needs = Form::ExplicitPads,
          .rules = {{"conv-pads", {Op::Conv, Op::ConvInteger, Op::QLinearConv}, padding::spellOutPads<ConvParams>},
                    {"pool-pads", {Op::MaxPool, Op::AveragePool}, padding::spellOutPads<PoolParams>}}};
}

}  // namespace onnxfold
