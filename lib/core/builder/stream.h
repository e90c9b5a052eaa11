#pragma once

#include <memory>

#include "core/base/random.h"
#include "core/builder/builder.h"

namespace onnxfold {

/// The builder's streaming form, for networks with seeded float weights:
///
///     Stream graph(builder, builder.input("image", ElementType::Float, {1, 3, 224, 224}));
///     graph << Pad(1) << Conv(32, 3).stride(2) << Relu();
///
/// A copy is a branch: it starts at the same value, and draws from the same random numbers.
class Stream {
 public:
  Stream(Builder& builder, const Value& start, uint64_t seed = 0)
      : builder_(&builder), value_(&start), random_(std::make_shared<Random>(seed)) {}

  /// A layer is anything with `const Value& addTo(Stream&) const`: see core/builder/layers.h.
  template <class Layer>
  Stream& operator<<(const Layer& layer) {
    value_ = &layer.addTo(*this);
    return *this;
  }
  Stream branch() const { return *this; }

  Builder& builder() const { return *builder_; }
  /// The last layer's output.
  const Value& value() const { return *value_; }
  /// The size of its axis 1. Throws BadInput if that is not a known number.
  int64_t channels() const;
  /// A constant drawn evenly from [low, high).
  const Value& weights(const Shape& shape, double low, double high);

 private:
  Builder* builder_;
  const Value* value_;
  std::shared_ptr<Random> random_;
};

}  // namespace onnxfold
