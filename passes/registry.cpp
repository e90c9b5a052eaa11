#include "passes/registry.h"

#include "passes/fuse/fuse.h"
#include "passes/layout/layout.h"
#include "passes/lower/lower.h"
#include "passes/pad/pad.h"
#include "passes/quantize/float16.h"
#include "passes/simplify/simplify.h"
#include "passes/speed/speed.h"

namespace onnxfold {

const std::vector<Stage>& allStages() {
  using enum Phase;
  static const std::vector<Stage> stages = {
      // Simplify and fuse. Their measure is the nodes, then the Transposes, then the distance from a normal form.
      {{Simplify, Layout}},
      // Convert, once the operands that older opsets want as attributes have become constants.
      {.phases = {Convert}, .prepare = lower::adoptOpset},
      {{Simplify, Layout, Fuse}},
      // Speed. Its measure is the time in the target's runtime, so it may add nodes.
      {{Simplify, Layout, Fuse, Speed, Target}},
      // Quantize. Its measure is the nodes that still compute in float, so it may add conversions.
      {.phases = {Quantize}, .isExact = false},
      // Lower. Its measure is the nodes that the target refuses, and no other rule may add one.
      {{Simplify, Layout, Lower}},
  };
  return stages;
}

const std::vector<Pass>& allPasses() {
  static const std::vector<Pass> passes = {
      // Simplify.
      removeDeadPass(),
      removeIdentitiesPass(),
      foldConstantsPass(),
      mergeDuplicatesPass(),
      removeNoOpsPass(),
      foldShapesPass(),
      shareSizesPass(),
      inlineFunctionsPass(),
      simplifyControlFlowPass(),
      unrollLoopsPass(),
      foldPadPass(),
      foldAffinePass(),
      formGemmPass(),
      mergeTransposesPass(),
      convWindowsPass(),
      simplifyQuantizationPass(),
      simplifyArithmeticPass(),
      mergeClampsPass(),
      mergeCastsPass(),
      mergeReductionsPass(),
      mergeReshapesPass(),
      mergeSlicesPass(),
      formSplitsPass(),
      dropBroadcastsPass(),
      simplifyIndexingPass(),
      removeSequencesPass(),
      fuse::fuseUpsamplingPass(),

      // Layout.
      pushTransposesPass(),

      lower::convertOpsetPass(),

      // Fuse.
      fuse::ortTransformerPass(),
      fuse::ortEmbeddingPass(),
      fuse::ortSkipNormPass(),
      fuse::fuseActivationsPass(),
      fuse::fuseLeakyReluPass(),
      fuse::fusePReluPass(),
      fuse::fuseSoftplusPass(),
      fuse::fuseSwishPass(),
      fuse::fuseNormsPass(),
      fuse::fuseGroupNormPass(),
      fuse::fuseReductionsPass(),
      fuse::fuseBlocksPass(),
      fuse::fuseAttentionPass(),
      fuse::fuseRotaryPass(),
      fuse::ortRotaryPass(),
      fuse::fuseLpNormPass(),
      fuse::fuseCellsPass(),
      fuse::mergeScalesPass(),
      fuse::mergeSiblingsPass(),
      fuse::mergeSiblingConvsPass(),

      // Speed.
      speed::zeroTinyWeightsPass(),
      speed::dropDeadChannelsPass(),
      speed::pushSlicesPass(),
      speed::mergeBranchesPass(),
      speed::swapResamplingPass(),
      speed::cascadePoolsPass(),
      speed::shareMaskWorkPass(),
      speed::groupQueriesPass(),
      speed::padChannelsPass(),
      speed::padDepthwisePass(),
      speed::upsampledConvsPass(),
      speed::cubicAsProductsPass(),
      speed::conv1dAs2dPass(),
      speed::keepBlockedLayoutPass(),
      speed::avoidSkipNormPass(),
      speed::winogradPass(),

      // Target.
      fuse::ortIntegerGroupsPass(),
      fuse::ortBlockWeightsPass(),
      fuse::ortLayersPass(),
      explicitPadsPass(),
      mergeHeadsPass(),
      mergeRowMovesPass(),
      formGathersPass(),
      narrowBroadcastsPass(),
      rebuildSizesPass(),
      mergeWeightsPass(),

      // Quantize.
      float16Pass(),

      lower::lowerPass(),
  };
  return passes;
}

Target findTarget(const std::string& nameOrFile) {
  Strings passes;
  for (const Pass& pass : allPasses()) passes.emplace_back(pass.name);
  return Target::named(nameOrFile, passes);
}

}  // namespace onnxfold
