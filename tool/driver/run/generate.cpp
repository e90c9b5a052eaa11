#include "tool/driver/run/generate.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/checked.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/sym/analysis.h"
#include "core/tensor/convert.h"
#include "core/tensor/map.h"
#include "tool/driver/run/feature_columns.h"
#include "tool/driver/run/input_domain.h"

namespace onnxfold {
namespace {

using Signs = SampleStyle::Signs;
using Padding = SampleStyle::Padding;
/// Gives the element at an index.
using Drawer = std::function<double(int64_t)>;

/// So few numbers are most often sizes, counts or scales.
constexpr int64_t kFewIntegers = 8, kFewFloats = 4;

Drawer always(double value) {
  return [value](int64_t) { return value; };
}

Drawer wholeNumbers(Random& random, double low, double high) {
  return [&random, low, high](int64_t) { return std::floor(random.uniform(low, high + 1)); };
}

Drawer realNumbers(Random& random, double low, double high) {
  return [&random, low, high](int64_t) { return random.uniform(low, high); };
}

/// Where the rows of a tensor of tokens are padded, which is never all of a row.
class PaddedRows {
 public:
  PaddedRows(const Shape& shape, Padding padding)
      : padding_(padding),
        row_(shape.empty() ? 1 : shape.back()),
        entry_(shape.size() > 1 ? elementCount(shape) / shape[0] : row_),
        width_(padding == Padding::None ? 0 : (row_ + 6) / 8) {}

  /// Negative in the padding on the left.
  int64_t placeOf(int64_t index) const { return index % row_ - (isLeft(index) ? width_ : 0); }
  bool isPadding(int64_t index) const { return isLeft(index) ? index % row_ < width_ : index % row_ >= row_ - width_; }

 private:
  bool isLeft(int64_t index) const {
    return padding_ == Padding::Left || (padding_ == Padding::Both && index / entry_ % 2 == 0);
  }

  Padding padding_;
  int64_t row_, entry_, width_;
};

Drawer padded(Drawer draw, double filler, const Shape& shape, Padding padding) {
  return [draw = std::move(draw), filler, rows = PaddedRows(shape, padding)](int64_t index) {
    return rows.isPadding(index) ? filler : draw(index);
  };
}

Drawer additiveMask(const Shape& shape, Padding padding) {
  const int64_t keys = shape.back(), queries = shape.size() > 2 ? shape[shape.size() - 2] : 1;
  const auto causal = [=](int64_t index) {
    return index % keys > index / keys % queries + keys - queries ? -INFINITY : 0;
  };
  return padded(causal, -INFINITY, shape, padding);
}

/// The place of a category to take, or nothing for a value of another kind, which the encoder must handle too.
std::optional<int64_t> drawCategory(const FeatureColumn& column, Random& random) {
  if (!column.categories || (!column.isClosed && random.chance(0.25))) return std::nullopt;
  return random.next() % column.categories.size();
}

Drawer withFeatures(Drawer draw, const std::vector<FeatureColumn>& columns, ElementType type, Random& random) {
  if (columns.empty()) return draw;
  return [draw = std::move(draw), &columns, type, &random](int64_t index) {
    const FeatureColumn& column = columns[index % columns.size()];
    if (const auto place = drawCategory(column, random)) return column.categories.doubleAt(*place);
    if (!column.range) return draw(index);
    const double value = random.uniform(column.range->first, column.range->second);
    return std::clamp(isFloating(type) ? value : std::round(value), lowestValue(type), highestValue(type));
  };
}

class Filler {
 public:
  Filler(const Graph& graph, const KvCache& cache, const InputOptions& options, const SampleStyle& style,
         const InputShapes& shapes, const Feed& given)
      : options_(options),
        style_(style),
        attempt_(style.attempt),
        fewTokens_(expandsTokens(graph)),
        sizesFollowData_(growsWithData(graph)),
        // Real tokens may be padded in any way, or not at all.
        padding_(style.padding.value_or(!given.empty()      ? Padding::None
                                        : attempt_ % 2 == 0 ? Padding::Right
                                                            : Padding::Both)) {
    for (const Value* input : graph.inputs()) {
      const auto datum = given.find(input->name());
      const auto chosen = shapes.find(input->name());
      if (datum == given.end() && chosen == shapes.end()) continue;
      const Shape& shape = datum != given.end() ? datum->second.tensor.shape() : chosen->second;
      const Dims dims = declaredDims(*input);
      const KvCache::Entry* entry = cache.entryOf(*input);
      for (size_t axis = 0; axis < std::min(shape.size(), dims.size()); ++axis) {
        if (!dims[axis].isConstant()) sizes_.emplace_back((*input->shape())[axis], shape[axis]);
        if (axis == 0) continue;
        if (entry != nullptr && entry->lengthAxis == axis) cachedTokens_ = shape[axis];
        if (!dims[axis].isConstant() && shape[axis] > 0)
          shortestLength_ = std::min(shortestLength_.value_or(shape[axis]), shape[axis]);
      }
    }
    branchSwitch_ = cache.branchSwitch;
    // It takes the new tokens for the last ones that the mask counts.
    const auto countsTokens = [](const Node* node) { return node->is(Op::GroupQueryAttention); };
    if (cachedTokens_ > 0 && std::ranges::any_of(allNodes(graph), countsTokens)) padding_ = Padding::None;
  }

  Tensor fill(const Value& input, const Shape& shape, uint64_t item) {
    const uint64_t salt = 64 * (item + 4 * static_cast<uint64_t>(style_.draw)) + attempt_;
    Random random(hashCombine(hashText(input.name(), options_.seed), salt));
    const ElementType type = input.type();
    if (type == ElementType::Undefined) unsupported("input ", quote(input.name()), " has no declared element type");
    AlignedBuffer buffer = allocateElements(type, shape);
    const int64_t count = elementCount(shape);
    const std::vector<FeatureColumn> columns = options_.ranges.contains(input.name())
                                                   ? std::vector<FeatureColumn>()
                                                   : findFeatureColumns(input, shape.empty() ? 1 : shape.back());
    if (type == ElementType::String) {
      if (count > 1 << 24) unsupported("input ", quote(input.name()), " has too many strings to generate");
      Strings words(count);
      for (int64_t i = 0; i < count; ++i) {
        const FeatureColumn column = columns.empty() ? FeatureColumn() : columns[i % columns.size()];
        const auto place = drawCategory(column, random);
        words[i] = place ? column.categories.strings()[*place] : cat(random.between(0, 9));
      }
      return Tensor::ofStrings(shape, std::move(words));
    }
    const Drawer draw = count > 0 ? withPlanted(withFeatures(drawerFor(input, shape, random), columns, type, random),
                                                input, count, random)
                                  : Drawer();
    std::array<double, 1024> block{};
    for (int64_t first = 0; first < count; first += block.size()) {
      const auto values = std::span(block).first(std::min<int64_t>(block.size(), count - first));
      for (size_t i = 0; i < values.size(); ++i) values[i] = draw(first + static_cast<int64_t>(i));
      storeElements(std::span<const double>(values), type, buffer.data(), first);
    }
    return Tensor::owning(type, shape, std::move(buffer));
  }

 private:
  Signs signs() const {
    const bool isPositive = attempt_ == 3 || attempt_ == 4 || attempt_ >= 6;
    return style_.signs.value_or(isPositive ? Signs::Positive : Signs::Mixed);
  }

  bool nextSwitch(bool byDefault) {
    return style_.switches ? (*style_.switches >> (switches_++ % 64) & 1) != 0 : byDefault;
  }

  Drawer withPlanted(Drawer draw, const Value& input, int64_t count, Random& random) const {
    const auto injected = style_.injected.find(input.name());
    if (injected == style_.injected.end() || injected->second.empty()) return draw;
    const std::vector<double>& values = injected->second;
    return [&values, &random, draw = std::move(draw), count](int64_t index) {
      if (index < std::ssize(values)) return values[index];
      return count > 4 * std::ssize(values) && random.chance(0.125) ? values[random.next() % values.size()]
                                                                    : draw(index);
    };
  }

  Drawer drawerFor(const Value& input, const Shape& shape, Random& random) {
    const ElementType type = input.type();
    const int64_t count = elementCount(shape);
    if (const auto range = options_.ranges.find(input.name()); range != options_.ranges.end()) {
      const auto [low, high] = range->second;
      return isFloating(type) ? realNumbers(random, low, high) : wholeNumbers(random, std::ceil(low), std::floor(high));
    }
    const InputDomain domain = findInputDomain(input);
    if (domain.isMask && count > 1 && isFloating(type) && style_.floatMasks)
      return style_.floatMasks == SampleStyle::FloatMasks::Soft ? realNumbers(random, 0, 1)
                                                                : additiveMask(shape, padding_);
    if (domain.isMask && count > 1) return padded(always(1), 0, shape, padding_);
    if (domain.isPosition) {
      return [rows = PaddedRows(shape, padding_), first = cachedTokens_,
              limit = domain.tableSize.value_or(INT64_MAX)](int64_t index) {
        return static_cast<double>(std::max<int64_t>(first + rows.placeOf(index), 0) % limit);
      };
    }
    if (domain.tableSize && !domain.isMask) {
      const double last = std::min(highestValue(type), static_cast<double>(*domain.tableSize - 1));
      const auto padToken = static_cast<double>(domain.comparedWith.value_or(-1));
      const bool isPadded = shape.size() == 2 && padToken >= 0 && padToken <= last;
      return isPadded ? padded(wholeNumbers(random, 0, last), padToken, shape, padding_)
                      : wholeNumbers(random, 0, last);
    }
    if (type == ElementType::Bool && count == 1)
      return always(nextSwitch(&input == branchSwitch_ ? cachedTokens_ > 0 : attempt_ % 2 == 0) ? 1 : 0);
    if (type == ElementType::Bool && style_.signs && signs() != Signs::Mixed)
      return always(signs() == Signs::Positive ? 1 : 0);
    // It may be a mask under another name.
    if (type == ElementType::Bool)
      return padded(wholeNumbers(random, 0, 1), 0, shape, shape.size() > 1 ? padding_ : Padding::None);
    if (isFloating(type)) return realDrawer(count, random);
    if (domain.isLength) return lengthDrawer(domain, shape);
    if (domain.comparedWith && count == 1 && nextSwitch(attempt_ != 1))
      return always(static_cast<double>(*domain.comparedWith));
    return integerDrawer(type, count, random);
  }

  /// Whole sequences at first. In an odd attempt every other one is shorter, as a padded row is.
  Drawer lengthDrawer(const InputDomain& domain, const Shape& shape) const {
    Dim length = domain.sequenceLength.value_or(Dim::fresh());
    for (const auto& [symbol, size] : sizes_) length = substitute(length, symbol, size);
    const int64_t whole = length.constant().value_or(shortestLength_.value_or(1));
    const int64_t shorter = attempt_ % 2 == 1 && shape.size() == 1 ? whole - (whole + 2) / 4 : whole;
    return [=](int64_t index) { return static_cast<double>(index % 2 == 0 ? shorter : whole); };
  }

  Drawer integerDrawer(ElementType type, int64_t count, Random& random) const {
    const bool isNarrow = bitWidth(type) <= 8, isAimed = style_.signs.has_value();
    if (!isNarrow && !isAimed && (signs() == Signs::Positive || (count <= kFewIntegers && attempt_ != 1)))
      return wholeNumbers(random, 1, attempt_ >= 6 ? 1 : 4);
    const double reach = isNarrow && style_.gain >= 1 ? 255 : std::ceil(20 * gainFor(count));
    const double low = signs() == Signs::Positive ? 1 : std::max(-reach, lowestValue(type));
    const double high = signs() == Signs::Negative ? 0 : std::min(reach, highestValue(type));
    return wholeNumbers(random, low, high);
  }

  /// A large scale or count could make the run as long as it likes.
  double gainFor(int64_t count) const { return sizesFollowData_ && count <= kFewIntegers ? 1 : style_.gain; }

  Drawer realDrawer(int64_t count, Random& random) const {
    if (count <= kFewFloats && attempt_ < 2 && fewTokens_) return realNumbers(random, 0.9, 1.5);
    const double gain = gainFor(count);
    const bool isFew = count <= kFewFloats && !style_.signs;
    if (isFew && attempt_ == 1) return realNumbers(random, -4 * gain, -0.25 * gain);
    if (signs() == Signs::Negative) return realNumbers(random, -gain, -0.25 * gain);
    if (signs() == Signs::Positive || (isFew && attempt_ == 0)) return realNumbers(random, 0.25 * gain, gain);
    // Pooling averages plain noise away, so a slow zigzag lies under it.
    const double rate = random.uniform(3, 9) / static_cast<double>(count);
    const double amplitude = attempt_ == 1 && !style_.signs ? 3 * gain : gain;
    return [&random, rate, phase = random.uniform(), amplitude](int64_t index) {
      const double cycles = phase + rate * static_cast<double>(index);
      return amplitude * (random.uniform(-1.25, 1.25) + 3 * std::fabs(cycles - std::floor(cycles) - 0.5) - 0.75);
    };
  }

  const InputOptions& options_;
  const SampleStyle& style_;
  int attempt_;
  bool fewTokens_, sizesFollowData_;
  Padding padding_;
  const Value* branchSwitch_ = nullptr;
  std::vector<std::pair<Dim, int64_t>> sizes_;
  std::optional<int64_t> shortestLength_;
  int64_t cachedTokens_ = 0;
  size_t switches_ = 0;
};

std::string labelOf(const Feed& feed, const SampleStyle& style) {
  constexpr size_t kMaxShown = 4;
  Strings parts;
  for (const auto& [name, datum] : feed) {
    if (datum.isTensor() && parts.size() < kMaxShown) parts.push_back(cat(printable(name), datum.tensor.shape()));
  }
  return cat("generated",
             style.signs == Signs::Positive   ? ", positive"
             : style.signs == Signs::Negative ? ", negative"
                                              : "",
             style.gain != 1 ? cat(", times ", static_cast<float>(style.gain)) : "",
             style.floatMasks ? ", other masks" : "", style.injected.empty() ? "" : ", at thresholds",
             parts.empty() ? "" : ": ", join(parts, " "), feed.size() > kMaxShown ? " ..." : "");
}

}  // namespace

Sample SampleGenerator::generate(const SampleStyle& style, Feed given) const {
  const InputShapes shapes = chooseShapes(style, given);
  Filler filler(*model_.graph, cache_, options_, style, shapes, given);
  for (const Value* input : model_.graph->inputs()) {
    const auto shape = shapes.find(input->name());
    if (shape == shapes.end()) continue;
    const ValueKind kind = input->facts().kind;
    Datum datum = filler.fill(*input, shape->second, 0);
    if (kind == ValueKind::Sequence || kind == ValueKind::OptionalSequence) {
      datum = Datum::sequence(
          input->type(), {datum.tensor, filler.fill(*input, shape->second, 1), filler.fill(*input, shape->second, 2)});
    }
    if (kind == ValueKind::Other) datum = sortedMap(findMapKeys(*input), datum.tensor);
    given.emplace(input->name(), std::move(datum));
  }
  std::string label = labelOf(given, style);
  return {std::move(label), std::move(given), !shapes.empty()};
}

}  // namespace onnxfold
