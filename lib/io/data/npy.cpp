#include "io/data/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/base/checked.h"
#include "core/base/file.h"
#include "core/base/limits.h"
#include "core/tensor/transform.h"
#include "io/data/data_file.h"
#include "io/data/foreign_file.h"
#include "io/data/utf32.h"
#include "io/naming_file.h"

namespace onnxfold {
namespace {

/// A larger array may be a stack of samples, of which only one is needed at a time.
constexpr int64_t kMappedBytes = 16 << 20;

constexpr std::string_view kMagic = "\x93NUMPY";

struct NumpyType {
  std::string_view code;
  ElementType type;
};
constexpr std::array<NumpyType, 14> kTypes = {{
    {"b1", ElementType::Bool},
    {"i1", ElementType::Int8},
    {"i2", ElementType::Int16},
    {"i4", ElementType::Int32},
    {"i8", ElementType::Int64},
    {"u1", ElementType::UInt8},
    {"u2", ElementType::UInt16},
    {"u4", ElementType::UInt32},
    {"u8", ElementType::UInt64},
    {"f2", ElementType::Float16},
    {"f4", ElementType::Float},
    {"f8", ElementType::Double},
    {"c8", ElementType::Complex64},
    {"c16", ElementType::Complex128},
}};

/// The Python dictionary at the start of the file.
class Header {
 public:
  explicit Header(std::string_view text) : text_(text) {}

  std::string_view type() const {
    const std::string_view value = valueOf("descr");
    if (value[0] == '[') unsupported("it holds a structured array, which no ONNX type matches");
    const size_t end = value.find(value[0], 1);
    require((value[0] == '\'' || value[0] == '"') && end != std::string_view::npos, "its header has a malformed type");
    return value.substr(1, end - 1);
  }

  bool isFortranOrder() const {
    const std::string_view value = valueOf("fortran_order");
    require(value.starts_with("True") || value.starts_with("False"), "its header has a malformed order");
    return value.starts_with("True");
  }

  Shape shape() const {
    const std::string_view value = valueOf("shape");
    const size_t end = value.find(')');
    require(value[0] == '(' && end != std::string_view::npos, "its header has a malformed shape");
    Shape shape;
    // Python 2 wrote an L after a number.
    for (size_t at = 1; (at = value.find_first_not_of(" ,L", at)) < end;) {
      const auto [stop, error] = std::from_chars(&value[at], &value[end], shape.emplace_back());
      require(error == std::errc(), "its header has a malformed shape");
      if (shape.size() > limits::kRank) unsupported("its rank is over the limit of ", limits::kRank);
      at = stop - value.data();
    }
    return shape;
  }

 private:
  /// From the start of the value to the end of the header; never empty.
  std::string_view valueOf(std::string_view key) const {
    const size_t colon = text_.find(':', text_.find(key));
    const size_t start = text_.find_first_not_of(": ", colon);
    require(start != std::string_view::npos, "its header has no ", key);
    return text_.substr(start);
  }

  std::string_view text_;
};

struct Layout {
  ElementType type = ElementType::String;
  /// The bytes of an element, and of each number in it.
  int64_t itemSize = 0, wordSize = 1;
  bool isBigEndian = false;
};

Layout layoutOf(std::string_view spelled) {
  Layout layout{.isBigEndian = spelled.starts_with('>')};
  const std::string_view code = spelled.substr(spelled.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const NumpyType& known : kTypes) {
    if (known.code != code) continue;
    layout.type = known.type;
    layout.itemSize = bitWidth(known.type) / 8;
    layout.wordSize = code[0] == 'c' ? layout.itemSize / 2 : layout.itemSize;
    return layout;
  }
  if (code.starts_with('O')) badInput("it holds pickled Python objects; save strings as a plain array of str");
  if (code.starts_with('U') || code.starts_with('S')) {
    int32_t letters = 0;
    const char* end = code.data() + code.size();
    layout.wordSize = code[0] == 'U' ? 4 : 1;
    if (std::from_chars(code.data() + 1, end, letters).ptr == end && letters > 0) {
      layout.itemSize = letters * layout.wordSize;
      return layout;
    }
  }
  unsupported("no ONNX type matches its NumPy type ", quote(spelled));
}

/// In row-major order and little-endian.
AlignedBuffer arrange(std::string_view data, const Layout& layout, const Shape& shape, bool isFortranOrder) {
  AlignedBuffer buffer(data.size());
  if (data.empty()) return buffer;
  if (isFortranOrder && shape.size() > 1) {
    // As bytes, since a string may have any width.
    Shape byteShape = shape;
    byteShape.push_back(layout.itemSize);
    Ints strides = {layout.itemSize};
    for (const int64_t size : shape) strides.push_back(strides.back() * size);
    strides.back() = 1;
    copyStrided(byteShape, 1, std::as_bytes(std::span(data)).data(), strides, buffer.data(), denseStrides(byteShape));
  } else {
    std::memcpy(buffer.data(), data.data(), data.size());
  }
  for (size_t at = 0; layout.isBigEndian && at < data.size(); at += layout.wordSize) {
    std::reverse(buffer.data() + at, buffer.data() + at + layout.wordSize);
  }
  if (layout.type == ElementType::Bool) {
    for (std::byte& flag : buffer.bytes()) flag = std::min(flag, std::byte{1});
  }
  return buffer;
}

std::vector<std::string> readStrings(const AlignedBuffer& buffer, const Layout& layout) {
  std::vector<std::string> strings;
  for (size_t at = 0; at < buffer.size(); at += layout.itemSize) {
    std::string text = layout.wordSize == 1
                           ? std::string(buffer.as<char>() + at, layout.itemSize)
                           : toUtf8({buffer.as<char32_t>() + at / 4, static_cast<size_t>(layout.itemSize / 4)});
    text.erase(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return strings;
}

std::string header(std::string_view code, const Shape& shape) {
  std::string text = cat("{'descr': '<", code, "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : shape) text += cat(size, ", ");
  text += "), }";
  // Magic, version and length take ten bytes, and the data starts at a multiple of 64.
  text.resize(roundUp(10 + std::ssize(text) + 1, 64) - 11, ' ');
  text += '\n';
  return cat(kMagic, '\1', '\0', static_cast<char>(text.size() & 255), static_cast<char>(text.size() >> 8), text);
}

void writeStrings(AtomicFile& file, const Tensor& tensor) {
  size_t width = 1;
  for (const std::string& text : tensor.strings()) width = std::max(width, toUtf32(text).size());
  file.append(header(cat("U", width), tensor.shape()));
  std::u32string all;
  for (const std::string& text : tensor.strings()) {
    const size_t end = all.size() + width;
    all += toUtf32(text);
    all.resize(end);
  }
  file.append(std::as_bytes(std::span(all)));
}

struct ArrayFile final : ByteSource {
  explicit ArrayFile(const std::filesystem::path& path) : mapped(path) {}
  void release(std::span<const std::byte> range) const override { mapped.release(range); }

  MappedFile mapped;
};

}  // namespace

Tensor decodeNpy(std::string_view bytes, std::shared_ptr<const ByteSource> owner) {
  require(!bytes.empty(), "is empty (0 bytes)");
  if (const auto verdict = nameFailedDownload(bytes)) badInput(*verdict);
  require(bytes.starts_with(kMagic), "is not a NumPy .npy file");
  require(bytes.size() >= 12, "is cut off in its header");
  if (bytes[6] < 1 || bytes[6] > 3) unsupported("its .npy format version ", int{bytes[6]}, " is not supported");
  const size_t lengthBytes = bytes[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[8], lengthBytes);
  bytes.remove_prefix(8 + lengthBytes);
  require(length <= bytes.size(), "is cut off in its header");

  const Header header(bytes.substr(0, length));
  const Layout layout = layoutOf(header.type());
  Shape shape = header.shape();
  const int64_t size = checkedMul(elementCount(shape), layout.itemSize);
  bytes.remove_prefix(length);
  require(size <= bytes.size(), "is cut off: shape ", shape, " takes ", size, " bytes, but ", bytes.size(),
          " are there");
  const bool isAsItIs = !header.isFortranOrder() && !layout.isBigEndian && layout.type != ElementType::String &&
                        layout.type != ElementType::Bool;
  if (owner && isAsItIs && size > kMappedBytes)
    return Tensor::borrowing(layout.type, std::move(shape), std::as_bytes(std::span(bytes).first(size)),
                             std::move(owner));
  AlignedBuffer buffer = arrange(bytes.substr(0, size), layout, shape, header.isFortranOrder());
  if (layout.type == ElementType::String) return Tensor::ofStrings(std::move(shape), readStrings(buffer, layout));
  return Tensor::owning(layout.type, std::move(shape), std::move(buffer));
}

Tensor readNpy(const std::filesystem::path& path) {
  return namingFile(path, [&] {
    const auto file = std::make_shared<ArrayFile>(path);
    return decodeNpy(file->mapped.text(), file);
  });
}

void writeNpy(const std::filesystem::path& path, const Tensor& tensor) {
  namingFile(path, [&] {
    const auto* known =
        std::find_if(kTypes.begin(), kTypes.end(), [&](auto& one) { return one.type == tensor.type(); });
    AtomicFile file(path);
    if (tensor.type() == ElementType::String) {
      writeStrings(file, tensor);
    } else {
      if (known == kTypes.end()) unsupported("NumPy has no type for ", typeName(tensor.type()), "; write .pb instead");
      file.append(header(known->code, tensor.shape()));
      tensor.stream([&](std::span<const std::byte> piece) { file.append(piece); });
    }
    file.commit();
  });
}

}  // namespace onnxfold
