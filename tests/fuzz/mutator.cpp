#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "core/base/text.h"
#include "core/ir/op.h"
#include "core/tensor/element_type.h"

namespace onnxfold::fuzz {
namespace {

constexpr std::array kExtremes = {"-9223372036854775808",
                                  "9223372036854775807",
                                  "4611686018427387904",
                                  "4294967296",
                                  "2147483647",
                                  "-2147483648",
                                  "65536",
                                  "-100"};
constexpr std::array kReals = {"0.0", "-1.0", "0.5", "1e30", "1e-30", "inf", "-inf", "nan"};

template <class List>
const auto& pick(const List& list, Random& random) {
  return list[random.between(0, std::ssize(list) - 1)];
}

/// Numbers and words.
std::vector<std::string_view> tokensOf(std::string_view text) {
  const auto isPart = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
  };
  std::vector<std::string_view> tokens;
  for (const auto* at = text.begin(); (at = std::find_if(at, text.end(), isPart)) != text.end();) {
    const auto* end = std::find_if_not(at, text.end(), isPart);
    tokens.emplace_back(at, end);
    at = end;
  }
  return tokens;
}

bool isNumber(std::string_view token) {
  return token[0] == '-' || std::isdigit(static_cast<unsigned char>(token[0])) != 0;
}

bool isTypeName(std::string_view token) {
  return token.starts_with("float") || token.starts_with("int") || token.starts_with("uint") || token == "bool";
}

std::string replacementFor(std::string_view token, const std::vector<std::string_view>& tokens, Random& random) {
  if (isNumber(token)) {
    if (token.find('.') != std::string_view::npos) return pick(kReals, random);
    if (random.chance(0.2)) return pick(kExtremes, random);
    if (random.chance(0.15)) return cat(token, ",", random.between(0, 3));
    return cat(random.chance(0.8) ? random.between(-2, 4) : random.between(5, 27));
  }
  if (isTypeName(token))
    return std::string(typeName(elementTypeFrom(random.between(1, static_cast<int>(ElementType::Int2)))));
  if (findOp("", token) != Op::Unknown) {
    const auto op = static_cast<Op>(random.between(1, static_cast<int>(Op::Count) - 1));
    return opDomain(op).empty() ? std::string(opType(op)) : cat(opDomain(op), ".", opType(op));
  }
  for (int tries = 0; tries < 8; ++tries) {
    const std::string_view other = pick(tokens, random);
    if (other.size() <= 3 && !isNumber(other)) return std::string(other);
  }
  return "\"\"";
}

void mutateToken(std::string& text, Random& random) {
  const std::vector<std::string_view> tokens = tokensOf(text);
  if (tokens.empty()) return;
  std::string_view token = pick(tokens, random);
  // Most names are labels, whose change gives only an undefined value.
  for (int tries = 0; tries < 2 && !isNumber(token) && findOp("", token) == Op::Unknown; ++tries)
    token = pick(tokens, random);
  const size_t at = token.data() - text.data();
  if (at > 0 && text[at - 1] == ',' && random.chance(0.1)) {
    text.erase(at - 1, token.size() + 1);
  } else {
    text.replace(at, token.size(), replacementFor(token, tokens, random));
  }
}

/// Puts the text after one of the marks, in place of what stands before `end` if that is given.
void insertAfter(std::string& text, std::string_view mark, std::string_view addition, char end, Random& random) {
  std::vector<size_t> places;
  for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at + 1))
    places.push_back(at + mark.size());
  if (places.empty()) return;
  const size_t at = pick(places, random);
  text.replace(at, end != 0 ? text.find(end, at) - at : 0, addition);
}

/// What no change of one token gives: a missing input, a foreign attribute, an unknown rank or one more output.
void mutateStructure(std::string& text, Random& random) {
  constexpr std::array kAttributes = {"transA = 1, ", "transB = 1, ", "axis = 1, ",
                                      "axes = [0], ", "group = 2, ",  "broadcast = 1, "};
  switch (random.between(0, 3)) {
    case 0: return insertAfter(text, "(", "\"\"", ',', random);
    case 1: return insertAfter(text, "<", pick(kAttributes, random), 0, random);
    case 2: return insertAfter(text, "float[", "", ']', random);
    default: return insertAfter(text, "\n  ", "extra, ", 0, random);
  }
}

void mutateBytes(std::string& bytes, Random& random) {
  if (bytes.empty()) bytes += '\0';
  const size_t at = random.between(0, std::ssize(bytes) - 1), length = random.between(1, 12);
  const double choice = random.uniform();
  if (choice < 0.4) {
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << random.between(0, 7));
  } else if (choice < 0.8) {
    bytes[at] = static_cast<char>(random.chance(0.5) ? random.between(0, 30) : random.between(0, 255));
  } else if (choice < 0.9) {
    bytes.erase(at, length);
  } else {
    bytes.insert(at, bytes.substr(random.between(0, std::ssize(bytes) - 1), length));
  }
}

}  // namespace

void mutate(std::string& input, Random& random) {
  const bool keepsSyntax = input.starts_with('<') && random.chance(0.9);
  for (bool more = true; more; more = random.chance(0.4)) {
    if (keepsSyntax && random.chance(0.15)) {
      mutateStructure(input, random);
    } else if (keepsSyntax) {
      mutateToken(input, random);
    } else {
      mutateBytes(input, random);
    }
  }
}

}  // namespace onnxfold::fuzz

extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

/// libFuzzer's own mutations alone would seldom leave a model's text intact.
extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room,
                                                                         unsigned seed) {
  onnxfold::Random random(seed);
  if (size == 0 || data[0] != '<' || random.chance(0.2)) return LLVMFuzzerMutate(data, size, room);
  std::string input(reinterpret_cast<const char*>(data), size);
  onnxfold::fuzz::mutate(input, random);
  input.resize(std::min(input.size(), room));
  std::copy(input.begin(), input.end(), data);
  return input.size();
}
