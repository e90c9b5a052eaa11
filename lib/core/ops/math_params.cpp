#include "core/ops/math_params.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/ops/attribute_choice.h"
#include "core/ops/rule_support.h"

namespace onnxfold {
namespace {

bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

Ints labelsOf(std::string_view term, int64_t ellipsisRank) {
  Ints labels;
  for (std::string_view rest = term; !rest.empty();) {
    if (rest.starts_with("...")) {
      for (int64_t label = -ellipsisRank; label < 0; ++label) labels.push_back(label);
      rest.remove_prefix(3);
    } else {
      if (!isLetter(rest[0])) badInput(quote(term), " is no term of an equation");
      labels.push_back(rest[0]);
      rest.remove_prefix(1);
    }
  }
  return labels;
}

/// The letters that occur once, in alphabetical order.
std::string impliedOutput(const std::string& equation) {
  std::string output = "...";
  for (char c = 'A'; c <= 'z'; ++c) {
    if (isLetter(c) && std::count(equation.begin(), equation.end(), c) == 1) output += c;
  }
  return output;
}

}  // namespace

std::optional<IsInfParams> IsInfParams::read(const OpView& view) {
  return IsInfParams{view.attributes().getFlag("detect_negative", true),
                     view.attributes().getFlag("detect_positive", true)};
}

std::optional<PReluParams> PReluParams::read(const OpView& view) {
  if (view.opset() >= 7) return PReluParams{};
  const std::optional<int64_t> rank = view.input(0).rank(), slopeRank = view.input(1).rank();
  if (!rank || !slopeRank) return std::nullopt;
  return PReluParams{*rank > 1 && *slopeRank == 1};
}

std::optional<BitCastParams> BitCastParams::read(const OpView& view) {
  return BitCastParams{elementTypeFrom(view.attributes().getInt("to"))};
}

std::optional<CumulativeParams> CumulativeParams::read(const OpView& view) {
  return CumulativeParams{view.attributes().getFlag("exclusive", false), view.attributes().getFlag("reverse", false)};
}

std::optional<FusedMatMulParams> FusedMatMulParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  return FusedMatMulParams{attributes.getFloat("alpha", 1), attributes.getFlag("transA", false),
                           attributes.getFlag("transB", false), attributes.getFlag("transBatchA", false),
                           attributes.getFlag("transBatchB", false)};
}

std::optional<MeanVarianceParams> MeanVarianceParams::read(const OpView& view) {
  const std::optional<int64_t> rank = view.input(0).rank();
  if (!rank) return std::nullopt;
  Ints axes = view.attributes().has("axes") ? view.attributes().getInts("axes") : Ints{0, 2, 3};
  if (axes.empty()) {
    axes.resize(*rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  return MeanVarianceParams{checkedAxes(axes, *rank), view.attributes().getFloat("epsilon", 1e-9F)};
}

std::optional<LpNormParams> LpNormParams::read(const OpView& view) {
  const int64_t p = view.attributes().getInt("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not ", p);
  const std::optional<int64_t> axis = readInputAxis(view, "axis", -1);
  if (!axis) return std::nullopt;
  return LpNormParams{*axis, p};
}

std::optional<LrnParams> LrnParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  const int64_t size = attributes.getInt("size");
  require(size > 0, "size must be positive, not ", size);
  return LrnParams{size, attributes.getFloat("alpha", 1e-4F), attributes.getFloat("beta", 0.75F),
                   attributes.getFloat("bias", 1)};
}

std::optional<EinsumParams> EinsumParams::read(const OpView& view) {
  std::string equation = view.attributes().getString("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<std::string> terms = split(equation.substr(0, arrow), ',');
  require(terms.size() == view.inputCount(), "the equation has ", terms.size(), " terms for ", view.inputCount(),
          " inputs");
  EinsumParams params;
  int64_t broadcastRank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const std::optional<int64_t> rank = view.input(i).rank();
    if (!rank) return std::nullopt;
    const int64_t unnamed = *rank - std::count_if(terms[i].begin(), terms[i].end(), isLetter);
    params.inputs.push_back(labelsOf(terms[i], unnamed));
    require(std::ssize(params.inputs.back()) == *rank, "the term ", quote(terms[i]), " does not fit rank ", *rank);
    broadcastRank = std::max(broadcastRank, unnamed);
  }
  params.output =
      labelsOf(arrow == std::string::npos ? impliedOutput(equation) : equation.substr(arrow + 2), broadcastRank);
  return params;
}

std::optional<DftParams> DftParams::read(const OpView& view) {
  const std::optional<int64_t> rank = view.input(0).rank();
  const std::optional<Ints> given =
      view.has(2) ? view.input(2).ints() : Ints{view.attributes().getInt("axis", view.opset() < 20 ? 1 : -2)};
  if (!rank || !given) return std::nullopt;
  require(given->size() == 1, "the axis must be one number");
  const int64_t axis = checkedAxis(given->front(), *rank);
  require(axis < *rank - 1, "the last axis holds real and imaginary parts, and cannot be transformed");
  return DftParams{axis, view.attributes().getFlag("inverse", false), view.attributes().getFlag("onesided", false)};
}

std::optional<StftParams> StftParams::read(const OpView& view) {
  return StftParams{view.attributes().getFlag("onesided", true)};
}

std::optional<SignalTableParams> SignalTableParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  SignalTableParams params{readElementType(view, "output_datatype", ElementType::Float),
                           attributes.getFlag("periodic", true)};
  if (view.op() == Op::BlackmanWindow) {
    params.alpha = 0.42;
    params.gamma = 0.08;
  } else if (view.op() == Op::HammingWindow) {
    params.alpha = view.opset() < 29 ? 25.0 / 46 : attributes.getFloat("alpha", 0.54F);
    params.beta = view.opset() < 29 ? 21.0 / 46 : attributes.getFloat("beta", 0.46F);
  }
  return params;
}

std::optional<RandomParams> RandomParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  RandomParams params;
  const ElementType fallback = view.op() == Op::Multinomial ? ElementType::Int32
                               : view.has(0)                ? view.input(0).type
                                                            : ElementType::Float;
  params.type = readElementType(view, "dtype", fallback);
  if (view.op() == Op::Dropout && view.opset() >= 10) params.type = ElementType::Bool;
  params.shape = attributes.getInts("shape");
  params.normal = view.op() == Op::RandomNormal || view.op() == Op::RandomNormalLike;
  params.offset = attributes.getFloat(params.normal ? "mean" : "low", 0);
  params.scale = params.normal ? attributes.getFloat("scale", 1) : attributes.getFloat("high", 1) - params.offset;
  params.samples = attributes.getInt("sample_size", 1);
  if (attributes.has("seed")) {
    // Only Dropout's is an integer. It draws as the others do from the same number.
    const float seed =
        view.op() == Op::Dropout ? static_cast<float>(attributes.getInt("seed")) : attributes.getFloat("seed", 0);
    params.seed = std::bit_cast<int32_t>(seed);
  }
  return params;
}

}  // namespace onnxfold
