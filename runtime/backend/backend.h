#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "runtime/backend/layout.h"

namespace onnxfold {

/// One block of a backend's memory.
class Memory {
 public:
  virtual ~Memory() = default;
  /// Null on a device. On the host it is aligned to 64, with AlignedBuffer::kSlack readable bytes after its end.
  virtual std::byte* host() const = 0;
  /// Blocking copies. Each comes after the kernels that were run before it.
  virtual void write(size_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(size_t offset, std::span<std::byte> bytes) const = 0;
};

/// Where an operand lies, for as long as the kernel lives.
struct Binding {
  template <class T>
  T* host() const {
    return reinterpret_cast<T*>(memory->host() + offset);
  }

  Memory* memory = nullptr;
  /// In bytes. A whole buffer is aligned to Backend::alignment(), a view only to its element.
  size_t offset = 0;
  Layout layout;
};

/// Packed weights, shared by all plans of one model.
class WeightCache {
 public:
  virtual ~WeightCache() = default;
  /// The memory that `pack` made for these tensors and this format, which must name all else that it depends on.
  /// `pack` should read `tensor.materialized()`, so that the originals do not stay in memory too.
  virtual Memory& packed(const std::vector<Tensor>& sources, const std::string& format,
                         const std::function<std::unique_ptr<Memory>()>& pack) = 0;
};

struct KernelBindings {
  /// In the order of the step's. No output overlaps an input.
  std::span<const Binding> inputs, outputs;
  /// Step::scratchBytes bytes that hold nothing from one run to the next.
  Binding scratch;
  WeightCache& weights;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Called once: packs weights, builds tables, sets arguments.
  virtual void prepare(const KernelBindings& bindings) = 0;
  /// Allocates nothing. On a device it only enqueues. It may throw BadInput for bad data, such as an index.
  virtual void run() = 0;
};

/// A value as a kernel reads or writes it.
struct Operand {
  const Value* value = nullptr;
  /// Its shape is the value's.
  Layout layout;
  /// For an output: the kernel takes the final strides from its binding, and can leave a gap after each run of
  /// the innermost axis (a larger pixel or row pitch). The planner then lets it write straight into a Concat's result.
  bool acceptsPitch = false;
};

/// One kernel and the nodes that it stands for.
struct Step {
  /// The node that was lowered, then the later ones that the kernel absorbs.
  std::vector<const Node*> nodes;
  /// The planner copies an input that is not in the layout asked for. A constant may be listed too; one that the
  /// kernel packs need not be. Inputs may lie before the node's own, as a DequantizeLinear's does: a step whose
  /// outputs nobody reads is dropped.
  std::vector<Operand> inputs;
  /// Dense, in whichever axis order.
  std::vector<Operand> outputs;
  size_t scratchBytes = 0;
  /// The method, for profiles: "winograd 4x4".
  std::string method;
  std::unique_ptr<Kernel> kernel;
};

/// What a backend may ask while it lowers a node. The graph is the planner's own: every shape is static, no tensor
/// is empty, shape arithmetic is folded, and whatever is needed later is a graph output. A DequantizeLinear of
/// constants has a constant output, computed on demand, and is still that output's producer.
class Lowering {
 public:
  virtual ~Lowering() = default;
  /// Whether the value is constant or computed by an earlier step, so that this step may read it.
  virtual bool isAvailable(const Value& value) const = 0;
  /// Where an available value lies now. Asking for just this layout costs no copy.
  virtual Layout layoutOf(const Value& value) const = 0;
  /// Whether an earlier step has absorbed the node.
  virtual bool isAbsorbed(const Node& node) const = 0;
};

/// The shape of a value of the planner's graph.
Shape shapeOf(const Value& value);
int64_t sizeOf(const Value& value);
/// float or float16.
bool holdsFloats(const Value& value);

/// A set of tuned kernels. The planner itself turns Identity, Reshape and its kin, Transpose, Slice, Split, Expand,
/// Concat, Tile, DepthToSpace, SpaceToDepth and Gather at one constant index into views and copies.
class Backend {
 public:
  virtual ~Backend() = default;
  /// "cpu" or "opencl".
  virtual std::string_view name() const = 0;
  /// The instruction set or the device.
  virtual std::string device() const = 0;

  /// Why the backend has no kernel for the node; empty if it has one. Pure.
  virtual std::string validate(const Node& node) const = 0;
  /// For a node that passed `validate`, in topological order: groups it with its followers, picks method, tiles
  /// and layouts, and states the scratch size. Cheap, since the step may yet be dropped: work belongs in `prepare`.
  virtual Step lower(const Node& node, const Lowering& lowering) = 0;
  /// A kernel that copies input 0 to output 0. They have one shape and any strides. Their types are equal and of
  /// whole bytes, or float and float16.
  virtual std::unique_ptr<Kernel> makeCopy() = 0;

  virtual std::unique_ptr<Memory> allocate(size_t bytes) = 0;
  virtual size_t alignment() const { return 64; }
  /// Runs the kernel, waits for it, and gives its time in milliseconds.
  virtual double timeRun(Kernel& kernel);
};

/// Memory in an AlignedBuffer.
std::unique_ptr<Memory> allocateHostMemory(size_t bytes);

}  // namespace onnxfold
