// The operators of ai.onnx.ml that encode, scale and pack features.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/ops/attribute_choice.h"
#include "core/ops/ml_params.h"
#include "core/tensor/map.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

bool isText(const Tensor& tensor) { return tensor.type() == ElementType::String; }

/// The place of each key, in their ascending order. Of equal keys the last counts.
template <class Key, class Less = std::less<>>
std::map<Key, int64_t, Less> placesOf(const std::vector<Key>& keys) {
  std::map<Key, int64_t, Less> places;
  for (size_t i = 0; i < keys.size(); ++i) places[keys[i]] = i;
  return places;
}

/// NaN is a key like any other.
struct NanLast {
  bool operator()(double a, double b) const { return std::isnan(b) ? !std::isnan(a) : a < b; }
};

/// The place of each element among the keys, or -1.
Integers lookUp(const Tensor& keys, const Tensor& x) {
  Integers found = Integers::filled(x.shape(), -1);
  if (keys.size() == 0) return found;
  require(isText(keys) == isText(x) && isFloating(keys.type()) == isFloating(x.type()), "its keys are ",
          typeName(keys.type()), ", but the input is ", typeName(x.type()));
  const auto search = [&](const auto& places, const auto& elements) {
    for (size_t i = 0; i < elements.size(); ++i) {
      if (const auto place = places.find(elements[i]); place != places.end()) found[i] = place->second;
    }
  };
  if (isText(x)) {
    search(placesOf(keys.strings()), x.strings());
  } else if (isFloating(x.type())) {
    search(placesOf<double, NanLast>(keys.toDoubles()), x.toDoubles());
  } else {
    search(placesOf(keys.toInts()), x.toInts());
  }
  return found;
}

Tensor defaultLabel(const Call& call, ElementType type) {
  const Attributes& attributes = call.node().attributes();
  if (const Tensor given = readList(call.node(), {"default_tensor"}); given.size() > 0) {
    require(given.size() == 1 && given.type() == type, "default_tensor must be one ", typeName(type));
    return given.reshaped({});
  }
  if (type == ElementType::String) return Tensor::ofStrings({}, {attributes.getString("default_string", "_Unused")});
  return isFloating(type) ? Tensor::scalar(type, attributes.getFloat("default_float", -0.0F))
                          : Tensor::ofInts(type, {}, Ints{attributes.getInt("default_int64", -1)});
}

void encodeLabels(Call& call) {
  const Node& node = call.node();
  const Tensor& x = call.input(0);
  const Tensor keys = readCategories(node, x.type());
  // The older two map strings to integers, or back.
  const Tensor values = call.is(Op::LabelEncoder) && node.opset() > 1
                            ? readList(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"})
                            : readCategories(node, isText(x) ? ElementType::Int64 : ElementType::String);
  require(keys.size() == values.size(), "it has ", keys.size(), " keys, but ", values.size(), " values");
  call.give(takeRuns(values, x.shape(), lookUp(keys, x), 1, defaultLabel(call, values.type())));
}

void oneHotEncoder(Call& call) {
  const Tensor x = isText(call.input(0)) ? call.input(0) : castTo(call.input(0), ElementType::Int64);
  const Tensor categories = readCategories(call.node(), x.type());
  require(categories.size() > 0, "it has no categories for ", typeName(call.input(0).type()));
  const Integers places = lookUp(categories, x);
  const Reals y = Reals::filled(joined(x.shape(), {categories.size()}));
  const bool takesUnknown = call.node().attributes().getFlag("zeros", true);
  for (int64_t i = 0; i < x.size(); ++i) {
    if (places[i] >= 0) {
      y[i * categories.size() + places[i]] = 1;
    } else if (!takesUnknown) {
      badInput(isText(x) ? quote(x.strings()[i]) : cat(x.intAt(i)), " is none of its categories");
    }
  }
  call.give(y.to(ElementType::Float));
}

void arrayFeatureExtractor(Call& call) {
  const Tensor &x = call.input(0), &indices = call.input(1);
  requireMinimumRank(x, 1);
  const Integers columns = checkedIndices(indices.reshaped({indices.size()}), x.dim(-1));
  const Tensor rows = x.rank() == 1 ? x.reshaped({1, x.size()}) : x;
  call.give(takeAlong(rows, rows.rank() - 1, columns));
}

void binarizer(Call& call) {
  const double threshold = call.node().attributes().getFloat("threshold", 0);
  call.give(mapElements(call.input(0).type(), [=](double x) { return x > threshold; }, call.input(0)));
}

/// One number for all features, or one for each.
Tensor perFeature(const Call& call, std::string_view name) {
  Tensor list = readList(call.node(), {name});
  const Tensor& x = call.input(0);
  if (list.size() == 1) return list.reshaped({});
  require(x.rank() > 0 && list.size() == x.dim(-1), name, " has ", list.size(), " numbers, but the input is ",
          describe(x));
  return list;
}

void imputer(Call& call) {
  const Tensor& x = call.input(0);
  const Attributes& attributes = call.node().attributes();
  if (!isFloating(x.type())) {
    const int64_t missing = attributes.getInt("replaced_value_int64", 0);
    return call.give(mapElements<int64_t>(
        x.type(), [=](int64_t value, int64_t other) { return value == missing ? other : value; }, x,
        perFeature(call, "imputed_value_int64s")));
  }
  const double missing = attributes.getFloat("replaced_value_float", 0);
  const auto impute = [=](double value, double other) {
    return value == missing || (std::isnan(value) && std::isnan(missing)) ? other : value;
  };
  call.give(mapElements(x.type(), impute, x, perFeature(call, "imputed_value_floats")));
}

void scaler(Call& call) {
  const Tensor& x = call.input(0);
  // Rounded after each step, as runtimes do, since the thresholds of a tree may follow.
  const Tensor moved = mapElements(x.type() == ElementType::Double ? x.type() : ElementType::Float, std::minus<>(), x,
                                   perFeature(call, "offset"));
  call.give(mapElements(ElementType::Float, std::multiplies<>(), moved, perFeature(call, "scale")));
}

void normalizer(Call& call) {
  enum class Norm { Max, L1, L2 };
  const auto norm = static_cast<Norm>(readChoice(call.node(), "norm", {"MAX", "L1", "L2"}));
  requireMinimumRank(call.input(0), 1);
  const Reals x(call.input(0));
  const Lanes rows(x.shape(), std::ssize(x.shape()) - 1);
  rows.forEach([&](int64_t start, int64_t) {
    const std::span row(x.data() + start, rows.length);
    double divisor = norm == Norm::Max ? -INFINITY : 0;
    for (const double value : row)
      divisor =
          norm == Norm::Max ? largerOf(divisor, value) : divisor + (norm == Norm::L1 ? std::abs(value) : value * value);
    if (norm == Norm::L2) divisor = std::sqrt(divisor);
    for (double& value : row) value /= divisor == 0 ? 1 : divisor;
  });
  call.give(x.to(ElementType::Float));
}

void featureVectorizer(Call& call) {
  const Ints widths = call.node().attributes().getInts("inputdimensions");
  std::vector<Tensor> parts = call.tensors();
  require(!parts.empty() && widths.size() == parts.size(), "inputdimensions must have one size for each input");
  for (size_t i = 0; i < parts.size(); ++i) {
    require(widths[i] >= 0, "inputdimensions has a negative size");
    Tensor& part = parts[i];
    const int64_t rows = part.rank() > 1 ? part.dim(0) : 1;
    part = castTo(part, ElementType::Float).reshaped({rows, rows == 0 ? 0 : part.size() / rows});
    part = growTo(narrow(part, 1, 0, std::min(part.dim(1), widths[i])), {rows, widths[i]});
  }
  call.give(concatenate(parts, 1));
}

void zipMap(Call& call) {
  const Tensor labels = readClassLabels(call.node());
  const Tensor& x = call.input(0);
  require((x.rank() == 1 || x.rank() == 2) && x.dim(-1) == labels.size(), "it has ", labels.size(),
          " labels, but the input is ", describe(x));
  if (x.size() == 0) return call.give(Datum::sequence(ElementType::Undefined, {}));
  call.give(sortedMap(labels, x.reshaped({x.size() / labels.size(), labels.size()})));
}

const Datum& mapInput(const Call& call) {
  require(call.datum(0).isMap() && call.datum(0).values().rank() == 1, "the input must be a map");
  return call.datum(0);
}

/// The map's value for each of these keys, or zero, as one row.
Tensor valuesAt(const Datum& map, const Tensor& keys, ElementType type, const Tensor& zero) {
  return takeRuns(castTo(map.values(), type), {1, keys.size()}, lookUp(map.keys(), keys), 1, zero);
}

void dictVectorizer(Call& call) {
  const Datum& map = mapInput(call);
  const ElementType type = map.values().type();
  call.give(valuesAt(map, readCategories(call.node(), map.keys().type()), type, zeroOf(type)));
}

void castMap(Call& call) {
  const Datum& map = mapInput(call);
  const ElementType type =
      std::array{ElementType::Float, ElementType::String,
                 ElementType::Int64}[readChoice(call.node(), "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const bool isSparse = readChoice(call.node(), "map_form", {"DENSE", "SPARSE"}) == 1;
  const int64_t width = call.node().attributes().getInt("max_map", 1);
  require(!isSparse || width > 0, "max_map must be above 0");
  const Tensor zero = castTo(Tensor::scalar(ElementType::Int64, 0), type);
  call.give(valuesAt(map, isSparse ? offsetsOf({width}) : map.keys(), type, zero));
}

}  // namespace

void addFeatureKernels(KernelTable& table) {
  table.add({Op::ArrayFeatureExtractor}, arrayFeatureExtractor);
  table.add({Op::Binarizer}, binarizer);
  table.add({Op::CastMap}, castMap);
  table.add({Op::CategoryMapper, Op::LabelEncoder}, encodeLabels);
  table.add({Op::DictVectorizer}, dictVectorizer);
  table.add({Op::FeatureVectorizer}, featureVectorizer);
  table.add({Op::Imputer}, imputer);
  table.add({Op::Normalizer}, normalizer);
  table.add({Op::OneHotEncoder}, oneHotEncoder);
  table.add({Op::Scaler}, scaler);
  table.add({Op::ZipMap}, zipMap);
}

}  // namespace onnxfold::reference
