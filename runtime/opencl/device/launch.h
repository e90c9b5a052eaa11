#pragma once

#include <string>
#include <vector>

#include "core/base/text.h"
#include "runtime/opencl/device/queue.h"

namespace onnxfold::opencl {

/// OpenCL C's name for the type in which a kernel sees such elements; empty if it has none. float16 reads as float.
std::string_view scalarType(ElementType type);
/// A literal that is exactly this float.
std::string floatLiteral(float value);
/// Whether the last axis consists of aligned runs of 16 bytes.
bool liesInChunks(const Binding& tensor);
/// The text of kernels/NAME.cl.
std::string_view kernelText(std::string_view name);

/// A kernel's source, arguments and grid. The parameter list is generated from the arguments, so the two always
/// agree; kernels/common.cl says what a kernel gets. Only defines, types and ranks make two programs differ.
class Launch {
 public:
  /// Files of kernels/, without their extension; the last one holds the kernel.
  explicit Launch(std::vector<std::string> files) : files_(std::move(files)) {}

  Launch& define(std::string_view name, int64_t value) { return define(name, cat(value)); }
  Launch& define(std::string_view name, std::string_view text);
  /// Generated functions. They may use those of all files but the last.
  Launch& addCode(std::string_view code);

  Launch& integer(std::string_view name, int64_t value);
  Launch& real(std::string_view name, float value);
  /// An integer that DIVIDE can divide by.
  Launch& divisor(std::string_view name, int64_t value);
  /// Vectors run along the last axis.
  Launch& input(std::string_view name, const Binding& tensor) { return addTensor(name, tensor, false); }
  Launch& output(std::string_view name, const Binding& tensor) { return addTensor(name, tensor, true); }
  /// FAULT() in the kernel then makes the run throw this.
  Launch& fault(Queue& queue, const std::string& message);

  Launch& groups(int64_t count, int size);
  /// Enough groups for `count` work-items, which the kernel gets as `items`.
  Launch& items(int64_t count, int groupSize);
  /// One item per four columns of each row. The kernel also gets `columns` and the divisor `quads`.
  Launch& quadItems(int64_t rows, int64_t columns, int groupSize);

  std::string source() const;
  void setArguments(cl_kernel kernel) const;
  int64_t groupCount() const { return groupCount_; }
  int groupSize() const { return groupSize_; }

 private:
  struct Buffer {
    std::string type, name;
    cl_mem memory;
  };
  struct Scalar {
    std::string type, name;
    uint32_t bits;
  };
  /// A driver's cost per launch grows with the number of arguments, so scalars travel in vectors of this many.
  static constexpr size_t kPackedScalars = 16;

  Launch& addScalar(std::string_view type, std::string_view name, uint32_t bits);
  Launch& addTensor(std::string_view name, const Binding& tensor, bool isOutput);

  std::vector<std::string> files_;
  std::string defines_, code_;
  std::vector<Buffer> buffers_;
  std::vector<Scalar> scalars_;
  int64_t groupCount_ = 0;
  int groupSize_ = 1;
};

/// Launches whose programs are built and whose arguments are set.
class PreparedLaunches {
 public:
  /// `describe(groupLimit)` is asked again with a lower limit if a built kernel cannot have the group that it wants.
  PreparedLaunches(Queue& queue, const std::function<std::vector<Launch>(int groupLimit)>& describe);
  void enqueue() const;

 private:
  struct Entry {
    Owned<cl_kernel> kernel;
    size_t groups, groupSize;
  };

  bool tryToBuild(const std::vector<Launch>& launches);

  Queue& queue_;
  std::vector<Entry> entries_;
};

}  // namespace onnxfold::opencl
