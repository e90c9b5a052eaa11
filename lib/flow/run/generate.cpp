#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/base/checked.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/sym/analysis.h"
#include "core/tensor/convert.h"
#include "flow/run/input_domain.h"
#include "flow/run/inputs.h"

namespace onnxfold {
namespace {

/// One way to choose sizes and values. Later ones suit graphs that refuse the earlier ones.
struct Style {
  int64_t batch, image, length;
  /// Each further dynamic dimension is larger by this much, so that a mix-up of two shows.
  int64_t stagger;
  double amplitude;
  bool positive;
};

constexpr std::array<Style, 8> kStyles = {{
    {1, 224, 64, 0, 1, false},
    {2, 97, 23, 2, 3, false},
    {1, 96, 512, 32, 1, false},
    {3, 15, 7, 0, 1, true},
    {1, 320, 256, 0, 1, true},
    {1, 48, 4096, 0, 1, false},
    {2, 4, 2, 0, 1, true},
    {1, 1, 1, 0, 1, true},
}};

/// Later attempts exist to find sizes that the graph accepts, and several long axes of one input multiply.
constexpr int64_t kMostElementsOfRetry = 1 << 26;

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.hash(); }
};

/// Whether an output's size depends on the data, as that of speech does.
bool growsWithData(const Graph& graph) {
  std::unordered_set<Dim, DimHash> given;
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

bool hasTokenInput(const Graph& graph) {
  return std::any_of(graph.inputs().begin(), graph.inputs().end(), [](const Value* input) {
    return isInteger(input->type()) && input->rank() >= 2 && !input->facts().staticShape();
  });
}

class Generator {
 public:
  Generator(const Graph& graph, const InputOptions& options, int attempt)
      : options_(options),
        attempt_(attempt),
        fewTokens_(hasTokenInput(graph) && growsWithData(graph)),
        style_(kStyles[attempt % kStyles.size()]) {}

  /// Makes generated inputs agree with a given one.
  void adopt(const Value& input, const Shape& shape) {
    for (size_t axis = 0; input.shape() && axis < std::min(shape.size(), input.shape()->size()); ++axis) {
      if (!(*input.shape())[axis].isConstant()) bind((*input.shape())[axis], shape[axis], axis);
    }
  }

  Shape shapeFor(const Value& input) {
    const auto asked = options_.shapes.find(input.name());
    const Shape* wish = asked != options_.shapes.end() ? &asked->second : nullptr;
    if (wish != nullptr && (attempt_ == 0 || !input.shape())) return *wish;
    if (!input.shape())
      unsupported("input ", quote(input.name()), " has no declared rank: give its shape with --test-shape");
    Shape shape;
    for (const Dim& dim : *input.shape()) {
      const size_t axis = shape.size();
      const auto bound = sizes_.find(dim);
      shape.push_back(dim.isConstant()        ? dim.value()
                      : bound != sizes_.end() ? bound->second
                                              : bind(dim, choose(input, axis, wish), axis));
    }
    if (attempt_ > 1 && options_.shapes.empty() && !input.facts().staticShape())
      require(elementCount(shape) <= kMostElementsOfRetry, "input ", quote(input.name()), " would be too large at ",
              shape);
    return shape;
  }

  Tensor fill(const Value& input, const Shape& shape, uint64_t salt) const {
    Random random(hashCombine(hashText(input.name(), options_.seed), 64 * salt + attempt_));
    const ElementType type = input.type();
    if (type == ElementType::Undefined) unsupported("input ", quote(input.name()), " has no declared element type");
    AlignedBuffer buffer = allocateElements(type, shape);
    const int64_t count = elementCount(shape);
    if (type == ElementType::String) {
      if (count > 1 << 24) unsupported("input ", quote(input.name()), " has too many strings to generate");
      Strings words(count);
      for (std::string& word : words) word = cat(random.between(0, 9));
      return Tensor::ofStrings(shape, std::move(words));
    }
    const auto draw = drawerFor(input, shape, random);
    std::array<double, 1024> block{};
    for (int64_t first = 0; first < count; first += block.size()) {
      const auto values = std::span(block).first(std::min<int64_t>(block.size(), count - first));
      for (size_t i = 0; i < values.size(); ++i) values[i] = draw(first + static_cast<int64_t>(i));
      storeElements(std::span<const double>(values), type, buffer.data(), first);
    }
    return Tensor::owning(type, shape, std::move(buffer));
  }

 private:
  int64_t bind(const Dim& dim, int64_t size, size_t axis) {
    sizes_.emplace(dim, size);
    if (axis > 0 && size > 0) shortestLength_ = std::min(shortestLength_.value_or(size), size);
    return size;
  }

  int64_t choose(const Value& input, size_t axis, const Shape* wish) {
    const Dim& dim = (*input.shape())[axis];
    const std::string_view name = dim.symbolName().value_or("");
    const bool isImage = input.rank() >= 4 && isFloating(input.type());
    // With an empty cache, a decoder's other lengths are all equal.
    if (name.starts_with("past") && name.find('+') == std::string_view::npos && style_.stagger == 0) return 0;
    if (axis == 0 && (input.rank() > 1 || name.starts_with("batch") || isInteger(input.type()))) return style_.batch;
    // Unnamed dimensions of several inputs usually have to agree.
    const int64_t extra = style_.stagger * static_cast<int64_t>(name.empty() ? axis : named_++ % 8);
    if (wish != nullptr && axis < wish->size() && attempt_ <= 2) {
      const int64_t size = (*wish)[axis];
      return attempt_ == 1 && size > 4 ? (size * 2 / 5 | 1) + extra % 4 : size;
    }
    if (isImage && axis == 1 && input.rank() == 4 && !(*input.shape())[3].isConstant()) return 3;
    const int64_t size = (isImage ? style_.image : style_.length) + extra;
    // Each token may become thousands of samples.
    const bool areTokens = fewTokens_ && attempt_ < 2 && isInteger(input.type());
    return input.rank() > 4 || areTokens ? (size + 6) / 7 : size;
  }

  std::function<double(int64_t)> drawerFor(const Value& input, const Shape& shape, Random& random) const {
    const ElementType type = input.type();
    const int64_t count = elementCount(shape);
    const auto whole = [&random](double low, double high) {
      return [&random, low, high](int64_t) { return std::floor(random.uniform(low, high + 1)); };
    };
    if (const auto range = options_.ranges.find(input.name()); range != options_.ranges.end()) {
      const auto [low, high] = range->second;
      if (!isFloating(type)) return whole(std::ceil(low), std::floor(high));
      return [&random, low, high](int64_t) { return random.uniform(low, high); };
    }
    const InputDomain domain = findInputDomain(input);
    if (domain.tableSize && !domain.isMask)
      return whole(0, std::min(highestValue(type), static_cast<double>(*domain.tableSize - 1)));
    if (domain.isMask && count > 1) {
      // Padding is at the end of a row, and never all of it.
      return [row = shape.back()](int64_t index) { return index % row < row - (row + 6) / 8 ? 1 : 0; };
    }
    if (type == ElementType::Bool) return count == 1 ? whole(1 - attempt_ % 2, 1 - attempt_ % 2) : whole(0, 1);
    if (isFloating(type)) return realDrawer(count, random);
    if (domain.isLength)
      return whole(static_cast<double>(shortestLength_.value_or(1)), static_cast<double>(shortestLength_.value_or(1)));
    if (domain.comparedWith && count == 1 && attempt_ != 1)
      return whole(static_cast<double>(*domain.comparedWith), static_cast<double>(*domain.comparedWith));
    if (bitWidth(type) <= 8) return whole(style_.positive ? 1 : lowestValue(type), highestValue(type));
    // A few integers are most often sizes or counts.
    if (style_.positive || (count <= 8 && attempt_ != 1)) return whole(1, attempt_ >= 6 ? 1 : 4);
    return whole(isSigned(type) ? -20 : 0, 20);
  }

  std::function<double(int64_t)> realDrawer(int64_t count, Random& random) const {
    // A few floats are most often scales or rates, so they start out positive.
    if (count <= 4 && attempt_ < 2 && fewTokens_) return [&random](int64_t) { return random.uniform(0.9, 1.5); };
    if (count <= 4 && attempt_ == 1) return [&random](int64_t) { return random.uniform(-4, -0.25); };
    if (style_.positive || (count <= 4 && attempt_ == 0)) return [&random](int64_t) { return random.uniform(0.25, 1); };
    // Pooling averages plain noise away, so a slow zigzag lies under it.
    const double rate = random.uniform(3, 9) / static_cast<double>(std::max<int64_t>(count, 1));
    return [&random, rate, phase = random.uniform(), amplitude = style_.amplitude](int64_t index) {
      const double turn = phase + rate * static_cast<double>(index);
      return amplitude * (random.uniform(-1.25, 1.25) + 3 * std::fabs(turn - std::floor(turn) - 0.5) - 0.75);
    };
  }

  const InputOptions& options_;
  int attempt_;
  bool fewTokens_;
  Style style_;
  std::unordered_map<Dim, int64_t, DimHash> sizes_;
  std::optional<int64_t> shortestLength_;
  size_t named_ = 0;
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

std::string labelOf(const Feed& feed) {
  constexpr size_t kMostShown = 4;
  Strings parts;
  for (const auto& [name, datum] : feed) {
    if (datum.isTensor() && parts.size() < kMostShown) parts.push_back(cat(printable(name), datum.tensor.shape()));
  }
  return cat(parts.empty() ? "" : ": ", join(parts, " "), feed.size() > kMostShown ? " ..." : "");
}

/// The inputs that are to be generated, with their shapes.
std::vector<std::pair<const Value*, Shape>> chooseShapes(const Graph& graph, const InputOptions& options, int attempt,
                                                         const Feed& given, Generator& generator) {
  requireKnownInputs(options.shapes, graph);
  requireKnownInputs(options.ranges, graph);
  requireKnownInputs(given, graph);
  for (const Value* input : graph.inputs()) {
    const auto datum = given.find(input->name());
    const auto shape = options.shapes.find(input->name());
    if (shape != options.shapes.end()) requireFittingShape(*input, shape->second);
    if (datum != given.end() && datum->second.isTensor()) {
      generator.adopt(*input, datum->second.tensor.shape());
    } else if (shape != options.shapes.end() && attempt == 0) {
      generator.adopt(*input, shape->second);
    }
  }
  std::vector<std::pair<const Value*, Shape>> missing;
  for (const Value* input : graph.inputs()) {
    if (given.contains(input->name()) || input->initializer() != nullptr) continue;
    if (input->facts().kind == ValueKind::Other)
      unsupported("input ", quote(input->name()), " is no tensor or sequence");
    missing.emplace_back(input, !input->shape() && !input->facts().isTensor() ? Shape{3} : generator.shapeFor(*input));
  }
  return missing;
}

}  // namespace

std::map<std::string, Shape> generatedShapes(const Model& model, const InputOptions& options) {
  Generator generator(*model.graph, options, 0);
  std::map<std::string, Shape> shapes;
  for (const auto& [input, shape] : chooseShapes(*model.graph, options, 0, {}, generator))
    shapes[input->name()] = shape;
  return shapes;
}

Sample generateSample(const Model& model, const InputOptions& options, int attempt, Feed given) {
  Generator generator(*model.graph, options, attempt);
  const auto missing = chooseShapes(*model.graph, options, attempt, given, generator);
  for (const auto& [input, shape] : missing) {
    const ValueKind kind = input->facts().kind;
    Datum datum = generator.fill(*input, shape, 0);
    if (kind == ValueKind::Sequence || kind == ValueKind::OptionalSequence) {
      datum = Datum::sequence(input->type(),
                              {datum.tensor, generator.fill(*input, shape, 1), generator.fill(*input, shape, 2)});
    }
    given.emplace(input->name(), std::move(datum));
  }
  std::string label = "generated" + labelOf(given);
  return {std::move(label), std::move(given), !missing.empty()};
}

}  // namespace onnxfold
