#include "runtime/opencl/ops/plane.h"

#include <algorithm>
#include <cstdlib>

namespace onnxfold::opencl {

Plane Plane::of(const Window& window, const Shape& input, const Shape& output) {
  const auto axis = [&](size_t i) {
    return WindowAxis{input[i + 2],        output[i + 2],       window.kernel[i], window.strides[i],
                      window.dilations[i], window.padsBegin[i], window.padsEnd[i]};
  };
  return {.y = window.rank() == 2 ? axis(0) : WindowAxis{}, .x = axis(window.rank() - 1)};
}

void Plane::addTo(Launch& launch) const {
  launch.integer("height", y.in).integer("width", x.in);
  launch.divisor("outHeight", y.out).divisor("outWidth", x.out);
  launch.integer("kernelHeight", y.kernel).divisor("kernelWidth", x.kernel);
  launch.divisor("strideY", y.stride).divisor("strideX", x.stride);
  launch.integer("dilationY", y.dilation).integer("dilationX", x.dilation);
  launch.integer("padY", y.pad).integer("padX", x.pad);
}

std::string Plane::describe() const {
  return cat(transposed ? "transposed " : "", "window ", y.kernel, "x", x.kernel, " stride ", y.stride, "x", x.stride,
             " dilation ", y.dilation, "x", x.dilation, " to ", y.out, "x", x.out);
}

std::string Plane::refuse() const {
  // Kernels add two such numbers in 32 bits.
  constexpr int64_t kLargest = (1 << 30) - 1;
  const auto fits = [](const WindowAxis& axis) {
    const int64_t positions = axis.in + axis.out + std::abs(axis.pad) + std::abs(axis.padEnd);
    return std::max({positions, axis.stride, axis.dilation}) <= kLargest && axis.kernel <= kLargest / axis.dilation;
  };
  return fits(y) && fits(x) ? "" : "its pads, strides or dilations are too large for 32 bits";
}

AxisGroups imageAxes(size_t rank) { return rank == 4 ? AxisGroups{{0}, {2}, {3}, {1}} : AxisGroups{{0}, {}, {2}, {1}}; }

AxisGroups pixelAxes(size_t rank) { return {flattened({{0}, axesFrom(2, rank)}), {1}}; }

Window resolvedWindow(const Window& window, const Shape& input) {
  return window.withExplicitPads(toDims({input.begin() + 2, input.end()})).value();
}

}  // namespace onnxfold::opencl
