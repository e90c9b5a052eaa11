#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "core/base/error.h"
#include "core/sym/analysis.h"
#include "tool/driver/run/feature_columns.h"
#include "tool/driver/run/generate.h"
#include "tool/driver/run/input_domain.h"

namespace onnxfold {
namespace {

struct Sizes {
  int64_t batch, image, length;
  /// Each further dynamic dimension is larger by this much, so that a mix-up of two shows.
  int64_t stagger;
  int64_t cachedTokens;
};

constexpr std::array<Sizes, kAttempts> kSizes = {{
    {1, 224, 64, 0, 0},
    {2, 97, 23, 2, 5},
    {1, 96, 512, 32, 32},
    {3, 15, 7, 0, 0},
    {1, 320, 256, 0, 0},
    {1, 48, 4096, 0, 0},
    {2, 4, 2, 0, 0},
    {1, 1, 1, 0, 0},
}};

class ShapeChooser {
 public:
  ShapeChooser(const Graph& graph, const KvCache& cache, const InputOptions& options, const SampleStyle& style)
      : graph_(graph),
        options_(options),
        style_(style),
        sizes_(kSizes[style.attempt % kAttempts]),
        cache_(cache),
        fewTokens_(cache_.empty() && expandsTokens(graph)) {}

  InputShapes choose(const Feed& given) {
    for (const Value* input : graph_.inputs()) {
      const auto datum = given.find(input->name());
      const Shape* wish = wishFor(*input);
      if (datum != given.end() && datum->second.isTensor()) {
        adopt(*input, datum->second.tensor.shape());
      } else if (wish != nullptr && (style_.attempt == 0 || !input->shape())) {
        adopt(*input, *wish);
      }
    }
    const InputShapes fixed = shapes_;
    for (const Value* input : graph_.inputs()) {
      for (const Dim& dim : declaredDims(*input)) {
        if (const auto size = sizeAskedFor(dim)) bound_.emplace(dim, *size);
      }
    }
    for (const Value* input : graph_.inputs()) {
      if (!fixed.contains(input->name()) && !given.contains(input->name()) && input->initializer() == nullptr)
        shapes_[input->name()] = shapeFor(*input);
    }
    if (!cache_.empty()) fitCache(fixed);
    std::erase_if(shapes_, [&](const auto& entry) { return given.contains(entry.first); });
    for (const Value* input : graph_.inputs()) {
      if (input->initializer() != nullptr) shapes_.erase(input->name());
    }
    return std::move(shapes_);
  }

 private:
  const Shape* wishFor(const Value& input) const {
    const auto asked = options_.shapes.find(input.name());
    return asked != options_.shapes.end() ? &asked->second : nullptr;
  }

  std::optional<int64_t> sizeAskedFor(const Dim& dim) const {
    const auto asked = options_.dimensions.find(std::string(dim.symbolName().value_or("")));
    return asked != options_.dimensions.end() ? std::optional(asked->second) : std::nullopt;
  }

  /// Makes the other inputs agree with this one.
  void adopt(const Value& input, const Shape& shape) {
    const Dims dims = declaredDims(input);
    for (size_t axis = 0; axis < std::min(shape.size(), dims.size()); ++axis) bound_.emplace(dims[axis], shape[axis]);
    shapes_[input.name()] = shape;
  }

  Shape shapeFor(const Value& input) {
    if (input.facts().kind == ValueKind::Other) {
      if (const Tensor keys = findMapKeys(input)) return keys.shape();
      unsupported("input ", quote(input.name()), " is no tensor or sequence");
    }
    if (!input.shape() && !input.facts().isTensor()) return {3};
    if (!input.shape())
      unsupported("input ", quote(input.name()), " has no declared rank: give its shape with --test-shape");
    Shape shape;
    for (const Dim& dim : declaredDims(input)) {
      if (!dim.isConstant() && !bound_.contains(dim)) bound_.emplace(dim, sizeFor(input, dim, shape.size()));
      shape.push_back(dim.isConstant() ? dim.value() : bound_[dim]);
    }
    return shape;
  }

  int64_t sizeFor(const Value& input, const Dim& dim, size_t axis) {
    const std::string_view name = dim.symbolName().value_or("");
    const bool isImage = input.rank() >= 4 && isFloating(input.type()) && cache_.entryOf(input) == nullptr;
    if (name.starts_with("past") && name.find('+') == std::string_view::npos) return sizes_.cachedTokens;
    if (name.starts_with("batch") || (axis == 0 && (input.rank() > 1 || isInteger(input.type()))))
      return style_.batch.value_or(style_.length ? 1 : sizes_.batch);
    // Unnamed dimensions of several inputs usually have to agree, and so do a decoder's.
    const int64_t place = name.empty() ? static_cast<int64_t>(axis) : named_++ % 8;
    const int64_t extra = cache_.empty() ? sizes_.stagger * place : 0;
    if (const Shape* wish = wishFor(input); wish != nullptr && axis < wish->size() && style_.attempt <= 2) {
      const int64_t size = (*wish)[axis];
      return style_.attempt == 1 && size > 4 ? (size * 2 / 5 | 1) + extra % 4 : size;
    }
    if (isImage && axis == 1 && input.rank() == 4 && !(*input.shape())[3].isConstant()) return 3;
    if (style_.length) return *style_.length;
    const int64_t size = (isImage ? sizes_.image : sizes_.length) + extra;
    const bool areTokens = fewTokens_ && style_.attempt < 2 && isInteger(input.type());
    return input.rank() > 4 || areTokens ? (size + 6) / 7 : size;
  }

  /// A decoder's masks cover the cached tokens and the new ones, whatever their dimensions are called.
  void fitCache(const InputShapes& fixed) {
    const auto resize = [&](const Value& input, size_t axis, int64_t size) {
      const Dim dim = declaredDims(input)[axis];
      if (!fixed.contains(input.name()) && !dim.isConstant() && !sizeAskedFor(dim)) shapes_[input.name()][axis] = size;
    };
    if (shapes_[cache_.sequence->name()].size() < 2) return;
    const Dim sequenceDim = declaredDims(*cache_.sequence)[1];
    for (const Value* input : graph_.inputs()) {
      const Dims dims = input->initializer() == nullptr ? declaredDims(*input) : Dims();
      for (size_t axis = 0; style_.newTokens && axis < dims.size(); ++axis) {
        if (dims[axis] == sequenceDim) resize(*input, axis, *style_.newTokens);
      }
    }
    const int64_t fresh = shapes_[cache_.sequence->name()][1];
    int64_t cached = style_.cachedTokens.value_or(sizes_.cachedTokens);
    for (const Value* mask : cache_.masks) {
      const Shape& shape = shapes_[mask->name()];
      const bool isSet = fixed.contains(mask->name()) || declaredDims(*mask).back().isConstant() ||
                         sizeAskedFor(declaredDims(*mask).back());
      if (isSet && !shape.empty()) cached = std::max<int64_t>(shape.back() - fresh, 0);
    }
    for (const KvCache::Entry& entry : cache_.entries) {
      const Shape& shape = shapes_[entry.past->name()];
      if (!entry.lengthAxis || *entry.lengthAxis >= shape.size()) continue;
      if (fixed.contains(entry.past->name()) || sizeAskedFor(declaredDims(*entry.past)[*entry.lengthAxis]))
        cached = shape[*entry.lengthAxis];
    }
    for (const KvCache::Entry& entry : cache_.entries) {
      if (entry.lengthAxis) resize(*entry.past, *entry.lengthAxis, cached);
    }
    for (const Value* mask : cache_.masks) resize(*mask, *mask->rank() - 1, cached + fresh);
    for (const Value* positions : cache_.positions) {
      if (positions->rank() > 0) resize(*positions, *positions->rank() - 1, fresh);
    }
  }

  const Graph& graph_;
  const InputOptions& options_;
  const SampleStyle& style_;
  Sizes sizes_;
  const KvCache& cache_;
  bool fewTokens_;
  std::unordered_map<Dim, int64_t> bound_;
  int64_t named_ = 0;
  InputShapes shapes_;
};

template <class Map>
void requireKnownInputs(const Map& byName, const Graph& graph) {
  Strings names;
  for (const Value* input : graph.inputs()) names.push_back(input->name());
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  for (const auto& [name, unused] : byName) {
    if (!known.contains(name)) badInput("the model has no input ", quote(name), didYouMean(name, names));
  }
}

void requireFittingShape(const Value& input, const Shape& shape) {
  if (!contradict(input.facts(), Facts::tensor(input.type(), toDims(shape))) || !input.facts().isTensor()) return;
  badInput("input ", quote(input.name()), " is ", describe(input.facts()), ", which the shape ", shape,
           " does not fit");
}

}  // namespace

bool growsWithData(const Graph& graph) {
  std::unordered_set<Dim> given;
  for (const Value* input : graph.inputs()) {
    for (const Dim& dim : input->shape().value_or(Dims())) given.insert(dim);
  }
  for (const Value* output : graph.outputs()) {
    if (!output->shape()) return true;
    for (const Dim& dim : *output->shape()) {
      for (const Dim& symbol : symbolsIn(dim)) {
        if (!given.contains(symbol)) return true;
      }
    }
  }
  return false;
}

bool expandsTokens(const Graph& graph) {
  const auto holdsTokens = [](const Value* input) {
    return isInteger(input->type()) && input->rank() >= 2 && !input->facts().staticShape();
  };
  return std::ranges::any_of(graph.inputs(), holdsTokens) && growsWithData(graph);
}

InputShapes SampleGenerator::chooseShapes(const SampleStyle& style, const Feed& given) const {
  if (!style.shapes.empty()) return style.shapes;
  const Graph& graph = *model_.graph;
  requireKnownInputs(options_.shapes, graph);
  requireKnownInputs(options_.ranges, graph);
  requireKnownInputs(given, graph);
  for (const Value* input : graph.inputs()) {
    if (const auto shape = options_.shapes.find(input->name()); shape != options_.shapes.end())
      requireFittingShape(*input, shape->second);
  }
  return ShapeChooser(graph, cache_, options_, style).choose(given);
}

}  // namespace onnxfold
