#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Protobuf's wire format, as far as it takes to cut weights out of a model and to put them back.
namespace onnxfold::wire {

enum class Type { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

struct Field {
  uint32_t number = 0;
  Type type = Type::Varint;
  uint64_t varint = 0;
  std::string_view payload;
  /// Tag, length and payload.
  std::string_view whole;
};

/// The fields of one message, in order.
class Reader {
 public:
  explicit Reader(std::string_view message) : rest_(message) {}
  /// Nothing at the end. Throws BadInput where the bytes are cut off or are no protobuf.
  std::optional<Field> next();

 private:
  uint64_t varint();
  std::string_view take(uint64_t size);

  std::string_view rest_;
};

void appendVarintField(std::string& out, uint32_t number, uint64_t value);
/// The tag and the length of a field whose payload follows.
void appendHeader(std::string& out, uint32_t number, uint64_t length);
void appendBytesField(std::string& out, uint32_t number, std::string_view payload);

/// A StringStringEntryProto.
struct Entry {
  std::string_view key, value;
};
Entry readEntry(std::string_view message);
void appendEntry(std::string& out, uint32_t number, const Entry& entry);

}  // namespace onnxfold::wire
