#pragma once

#include "core/base/checked.h"
#include "runtime/opencl/ops/step_builder.h"

/// The operator families. Each `refuse…` says why the node has no kernel, or nothing if it has one.
namespace onnxfold::opencl {

inline bool isByte(const Value& value) {
  return value.type() == ElementType::Int8 || value.type() == ElementType::UInt8;
}
inline bool isSingle(const Value& value) { return elementCount(shapeOf(value)) == 1; }
inline std::string noKernelFor(const Value& value) { return cat("no OpenCL kernel takes ", typeName(value.type())); }

/// Any strides; see Backend::makeCopy.
Describe describeCopy();

bool startsChain(const Node& node);
Step lowerChain(const Node& node, StepBuilder step);
std::string refuseTypedMap(const Node& node);
Step lowerTypedMap(const Node& node, StepBuilder step);
std::string refuseQuantizedMap(const Node& node);
Step lowerQuantizedMap(const Node& node, StepBuilder step);

std::string refuseConv(const Node& node);
Step lowerConv(const Node& node, StepBuilder step);
std::string refuseMatMul(const Node& node);
Step lowerMatMul(const Node& node, StepBuilder step);
Step lowerAttention(const Node& node, StepBuilder step);
Step lowerGroupQueryAttention(const Node& node, StepBuilder step);

std::string refusePool(const Node& node);
Step lowerPool(const Node& node, StepBuilder step);
std::string refuseReduce(const Node& node);
Step lowerReduce(const Node& node, StepBuilder step);
std::string refuseNormalize(const Node& node);
Step lowerNormalize(const Node& node, StepBuilder step);

std::string refuseMove(const Node& node);
Step lowerGather(const Node& node, StepBuilder step);
Step lowerPad(const Node& node, StepBuilder step);
Step lowerSlice(const Node& node, StepBuilder step);
std::string refuseResize(const Node& node);
Step lowerResize(const Node& node, StepBuilder step);

}  // namespace onnxfold::opencl
