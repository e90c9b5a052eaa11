#include "io/onnx/wire.h"

#include "core/base/error.h"

namespace onnxfold::wire {
namespace {

constexpr uint64_t kLargestFieldNumber = (1 << 29) - 1;

[[noreturn]] void notProtobuf() { badInput("is not an ONNX file, or is corrupt: its bytes do not parse as protobuf"); }

void appendVarint(std::string& out, uint64_t value) {
  for (; value > 127; value >>= 7) out.push_back(static_cast<char>(value | 128));
  out.push_back(static_cast<char>(value));
}

}  // namespace

uint64_t Reader::varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1)[0]);
    value |= static_cast<uint64_t>(byte & 127) << shift;
    if (byte < 128) return value;
  }
  notProtobuf();
}

std::string_view Reader::take(uint64_t size) {
  if (size > rest_.size()) {
    badInput("is cut off or corrupt: a field needs ", size, " bytes, but only ", rest_.size(), " are left");
  }
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::optional<Field> Reader::next() {
  if (rest_.empty()) return std::nullopt;
  const std::string_view before = rest_;
  const uint64_t tag = varint();
  if (tag >> 3 == 0 || tag >> 3 > kLargestFieldNumber) notProtobuf();
  Field field{.number = static_cast<uint32_t>(tag >> 3), .type = static_cast<Type>(tag & 7)};
  switch (field.type) {
    case Type::Varint: field.varint = varint(); break;
    case Type::Fixed64: field.payload = take(8); break;
    case Type::Bytes: field.payload = take(varint()); break;
    case Type::Fixed32: field.payload = take(4); break;
    default: notProtobuf();
  }
  field.whole = before.substr(0, before.size() - rest_.size());
  return field;
}

void appendVarintField(std::string& out, uint32_t number, uint64_t value) {
  appendVarint(out, uint64_t{number} << 3);
  appendVarint(out, value);
}

void appendHeader(std::string& out, uint32_t number, uint64_t length) {
  appendVarint(out, uint64_t{number} << 3 | static_cast<uint64_t>(Type::Bytes));
  appendVarint(out, length);
}

void appendBytesField(std::string& out, uint32_t number, std::string_view payload) {
  appendHeader(out, number, payload.size());
  out += payload;
}

Entry readEntry(std::string_view message) {
  Entry entry;
  for (Reader reader(message); const auto field = reader.next();) {
    if (field->number == 1) entry.key = field->payload;
    if (field->number == 2) entry.value = field->payload;
  }
  return entry;
}

void appendEntry(std::string& out, uint32_t number, const Entry& entry) {
  std::string message;
  appendBytesField(message, 1, entry.key);
  appendBytesField(message, 2, entry.value);
  appendBytesField(out, number, message);
}

}  // namespace onnxfold::wire
