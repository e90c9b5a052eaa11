#include "core/builder/stream.h"

#include "core/base/checked.h"

namespace onnxfold {

int64_t Stream::channels() const {
  const std::optional<Dim> size = value_->facts().dim(1);
  require(size && size->isConstant(), "the channels of ", describe(value_->facts()), " are not known");
  return size->value();
}

const Value& Stream::weights(const Shape& shape, double low, double high) {
  AlignedBuffer buffer = allocateElements(ElementType::Float, shape);
  for (float& element : std::span(buffer.as<float>(), elementCount(shape))) {
    element = static_cast<float>(random_->uniform(low, high));
  }
  return builder_->constant(Tensor::owning(ElementType::Float, shape, std::move(buffer)));
}

}  // namespace onnxfold
