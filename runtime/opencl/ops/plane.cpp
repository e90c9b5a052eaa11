#include "runtime/opencl/ops/plane.h"

namespace onnxfold::opencl {

Plane Plane::of(const Window& window, const Shape& input, const Shape& output) {
  const auto axis = [&](size_t i) {
    return Axis{input[i + 2],        output[i + 2],       window.kernel[i], window.strides[i],
                window.dilations[i], window.padsBegin[i], window.padsEnd[i]};
  };
  return {.y = window.rank() == 2 ? axis(0) : Axis{}, .x = axis(window.rank() - 1)};
}

void Plane::addTo(Launch& launch) const {
  launch.integer("height", y.input).integer("width", x.input);
  launch.divisor("outHeight", y.output).divisor("outWidth", x.output);
  launch.integer("kernelHeight", y.kernel).divisor("kernelWidth", x.kernel);
  launch.divisor("strideY", y.stride).divisor("strideX", x.stride);
  launch.integer("dilationY", y.dilation).integer("dilationX", x.dilation);
  launch.integer("padY", y.padBegin).integer("padX", x.padBegin);
}

std::string Plane::describe() const {
  return cat(transposed ? "transposed " : "", "window ", y.kernel, "x", x.kernel, " stride ", y.stride, "x", x.stride,
             " dilation ", y.dilation, "x", x.dilation, " to ", y.output, "x", x.output);
}

AxisGroups imageAxes(size_t rank) { return rank == 4 ? AxisGroups{{0}, {2}, {3}, {1}} : AxisGroups{{0}, {}, {2}, {1}}; }

AxisGroups pixelAxes(size_t rank) { return {flattened({{0}, axesFrom(2, rank)}), {1}}; }

Window resolvedWindow(const Window& window, const Shape& input) {
  return window.withExplicitPads(toDims({input.begin() + 2, input.end()})).value();
}

}  // namespace onnxfold::opencl
