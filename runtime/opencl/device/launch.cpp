#include "runtime/opencl/device/launch.h"

#include <bit>
#include <cmath>
#include <limits>

#include "core/base/checked.h"

namespace onnxfold::opencl {
namespace {

struct KernelFile {
  std::string_view name, text;
};

constexpr KernelFile kKernelFiles[] = {
#include "opencl_kernels.inc"
};

/// Kernels count in 32 bits, and a tile may overhang.
constexpr int64_t kLargestIndex = std::numeric_limits<int32_t>::max() - 65536;

int32_t narrow(int64_t value) {
  if (std::abs(value) > kLargestIndex) unsupported("the size ", value, " is too large for an OpenCL kernel");
  return static_cast<int32_t>(value);
}

/// Whether the last axis consists of aligned runs of `count` elements. `start` is the index of the first.
bool liesInRuns(const Layout& layout, int64_t start, int64_t count) {
  bool aligned = layout.strides.back() == 1 && layout.shape.back() % count == 0 && start % count == 0;
  for (size_t axis = 0; axis + 1 < layout.shape.size(); ++axis) {
    aligned = aligned && (layout.shape[axis] == 1 || layout.strides[axis] % count == 0);
  }
  return aligned;
}

/// How four neighbours on the last axis are reached; see kernels/common.cl.
std::string_view lanesOf(const Layout& layout, int64_t start, bool isOutput) {
  if ((layout.shape.back() == 1 || layout.strides.back() == 0) && !isOutput) return "REPEATED";
  return liesInRuns(layout, start, 4) ? "ALIGNED" : "SCATTERED";
}

}  // namespace

std::string_view scalarType(ElementType type) {
  switch (type) {
    case ElementType::Float:
    case ElementType::Float16: return "float";
    case ElementType::Bool:
    case ElementType::UInt8: return "uchar";
    case ElementType::Int8: return "char";
    case ElementType::UInt16: return "ushort";
    case ElementType::Int16: return "short";
    case ElementType::UInt32: return "uint";
    case ElementType::Int32: return "int";
    case ElementType::UInt64: return "ulong";
    case ElementType::Int64: return "long";
    default: return "";
  }
}

std::string floatLiteral(float value) { return cat("as_float(", std::bit_cast<uint32_t>(value), "u)"); }

bool liesInChunks(const Binding& tensor) {
  const size_t bytes = storageBytes(tensor.layout.type, 1);
  return liesInRuns(tensor.layout, static_cast<int64_t>(tensor.offset / bytes), static_cast<int64_t>(16 / bytes));
}

std::string_view kernelText(std::string_view name) {
  for (const KernelFile& file : kKernelFiles) {
    if (file.name == name) return file.text;
  }
  unsupported("this build lacks the OpenCL kernel ", quote(name));
}

Launch& Launch::define(std::string_view name, std::string_view text) {
  defines_ += cat("#define ", name, " ", text, "\n");
  return *this;
}

Launch& Launch::addCode(std::string_view code) {
  code_ += code;
  return *this;
}

Launch& Launch::addScalar(std::string_view type, std::string_view name, uint32_t bits) {
  scalars_.push_back({std::string(type), std::string(name), bits});
  return *this;
}

Launch& Launch::integer(std::string_view name, int64_t value) {
  return addScalar("int", name, std::bit_cast<uint32_t>(narrow(value)));
}

Launch& Launch::real(std::string_view name, float value) {
  return addScalar("float", name, std::bit_cast<uint32_t>(value));
}

Launch& Launch::divisor(std::string_view name, int64_t value) {
  // Granlund and Montgomery's division by multiplication.
  const auto number = static_cast<uint64_t>(narrow(value));
  const auto shift = static_cast<uint32_t>(std::bit_width(number - 1));
  const auto factor = static_cast<uint32_t>((((uint64_t{1} << shift) - number) << 32) / number + 1);
  return integer(name, value)
      .addScalar("uint", cat(name, "_factor"), factor)
      .addScalar("uint", cat(name, "_shift"), shift);
}

Launch& Launch::addTensor(std::string_view name, const Binding& tensor, bool isOutput) {
  const Layout& layout = tensor.layout;
  const auto start = static_cast<int64_t>(tensor.offset / storageBytes(layout.type, 1));
  const std::string_view lanes = lanesOf(layout, start, isOutput), scalar = scalarType(layout.type);
  const std::string_view stored = layout.type == ElementType::Float16 ? "half" : scalar;
  buffers_.push_back({cat("global ", isOutput ? "" : "const ", stored, "* restrict"), cat(name, "_data"),
                      static_cast<const DeviceMemory*>(tensor.memory)->buffer()});
  addScalar("uint", cat(name, "_low"), static_cast<uint32_t>(start));
  addScalar("uint", cat(name, "_high"), static_cast<uint32_t>(start >> 32));

  std::vector<std::string> indices, terms;
  int64_t extent = 0;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const std::string stride = cat(name, "_stride", axis);
    const int64_t value = layout.shape[axis] == 1 ? 0 : layout.strides[axis];
    const bool isLast = axis + 1 == layout.shape.size(), repeats = value == 0 && layout.shape[axis] > 1;
    if (isLast ? lanes != "SCATTERED" : repeats) {
      define(stride, value);
    } else {
      integer(stride, value);
    }
    extent = narrow(extent + value * (layout.shape[axis] - 1));
    indices.push_back(cat("i", axis));
    terms.push_back(cat("(i", axis, ") * ", stride));
  }
  const std::string data = cat("DATA(", name, ")"), step = cat(name, "_stride", terms.size() - 1);
  const std::string_view access = layout.type == ElementType::Float16 ? "HALF" : "PLAIN";
  define(cat(name, "_type"), scalar).define(cat(name, "_aligned"), lanes == "ALIGNED" ? 1 : 0);
  define(cat(name, "_at(", join(indices, ", "), ")"), cat("(", join(terms, " + "), ")"));
  if (isOutput) {
    define(cat(name, "_store(i, value)"), cat("STORE_", access, "(", data, ", i, value)"));
    return define(cat(name, "_store4(i, left, value)"),
                  cat("STORE_", lanes, "(", access, ", ", scalar, ", ", data, ", i, ", step, ", left, value)"));
  }
  define(cat(name, "_load(i)"), cat("LOAD_", access, "(", data, ", i)"));
  return define(cat(name, "_load4(i, left)"),
                cat("LOAD_", lanes, "(", access, ", ", scalar, ", ", data, ", i, ", step, ", left)"));
}

Launch& Launch::fault(Queue& queue, const std::string& message) {
  buffers_.push_back({"global int*", "faults", queue.faults()});
  return integer("faultCode", queue.faultCode(message));
}

Launch& Launch::groups(int64_t count, int size) {
  groupCount_ = narrow(count);
  groupSize_ = size;
  return define("GROUP_SIZE", size);
}

Launch& Launch::items(int64_t count, int groupSize) {
  return integer("items", count).groups(ceilDiv(count, groupSize), groupSize);
}

Launch& Launch::quadItems(int64_t rows, int64_t columns, int groupSize) {
  const int64_t quads = ceilDiv(columns, 4);
  return integer("columns", columns).divisor("quads", quads).items(rows * quads, groupSize);
}

std::string Launch::source() const {
  std::vector<std::string> parameters, names, unpacking;
  for (const Buffer& buffer : buffers_) {
    parameters.push_back(cat(buffer.type, " ", buffer.name));
    names.push_back(buffer.name);
  }
  std::vector<std::string> packed = parameters;
  for (size_t i = 0; i < scalars_.size(); ++i) {
    const Scalar& scalar = scalars_[i];
    const std::string pack = cat("pack", i / kPackedScalars);
    if (i % kPackedScalars == 0) packed.push_back("uint16 " + pack);
    parameters.push_back(cat(scalar.type, " ", scalar.name));
    names.push_back(scalar.name);
    unpacking.push_back(cat("const ", parameters.back(), " = as_", scalar.type, "(", pack, ".s",
                            "0123456789abcdef"[i % kPackedScalars], ")"));
  }
  std::string text = cat(defines_, "#define PACKED_PARAMETERS ", join(packed, ", "), "\n#define UNPACK_PARAMETERS ",
                         join(unpacking, "; "), "\n#define PARAMETERS ", join(parameters, ", "), "\n#define ARGUMENTS ",
                         join(names, ", "), "\n", kernelText("common"));
  for (size_t i = 0; i + 1 < files_.size(); ++i) text += kernelText(files_[i]);
  return cat(text, code_, kernelText(files_.back()));
}

void Launch::setArguments(cl_kernel kernel) const {
  cl_uint index = 0;
  const auto set = [&](size_t size, const void* value) {
    check(cl().SetKernelArg(kernel, index++, size, value), "set a kernel's argument");
  };
  for (const Buffer& buffer : buffers_) set(sizeof(cl_mem), static_cast<const void*>(&buffer.memory));
  for (size_t first = 0; first < scalars_.size(); first += kPackedScalars) {
    cl_uint16 pack{};
    for (size_t i = first; i < std::min(first + kPackedScalars, scalars_.size()); ++i)
      pack.s[i - first] = scalars_[i].bits;
    set(sizeof(pack), &pack);
  }
}

PreparedLaunches::PreparedLaunches(Queue& queue, const std::function<std::vector<Launch>(int)>& describe)
    : queue_(queue) {
  for (int limit = queue.device().limits().groupSize; !tryToBuild(describe(limit)); limit /= 2) {
    if (limit == 1) unsupported("the OpenCL device can run this kernel in no work-group");
  }
}

bool PreparedLaunches::tryToBuild(const std::vector<Launch>& launches) {
  entries_.clear();
  for (const Launch& launch : launches) {
    Owned<cl_kernel> kernel = queue_.device().makeKernel(launch.source());
    if (queue_.device().groupLimitOf(kernel.get()) < launch.groupSize()) return false;
    launch.setArguments(kernel.get());
    entries_.push_back(
        {std::move(kernel), static_cast<size_t>(launch.groupCount()), static_cast<size_t>(launch.groupSize())});
  }
  return true;
}

void PreparedLaunches::enqueue() const {
  for (const Entry& entry : entries_) queue_.launch(entry.kernel.get(), entry.groups, entry.groupSize);
}

}  // namespace onnxfold::opencl
