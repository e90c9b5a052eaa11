#include <charconv>
#include <cmath>

#include "core/ops/math_params.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/convert.h"
#include "runtime/reference/call.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

Tensor reinterpreted(const Tensor& x, ElementType type) {
  return Tensor::copyOf(type, x.shape(), x.materialized().bytes());
}

template <class T>
std::string spell(T number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number).ptr};
}

Tensor toStrings(const Tensor& x) {
  std::vector<std::string> texts;
  if (isIntegral(x.type())) {
    const bool isUnsigned = x.type() == ElementType::UInt64;
    for (const int64_t n : Integers(x)) texts.push_back(isUnsigned ? spell(static_cast<uint64_t>(n)) : spell(n));
  } else {
    for (const double value : Reals(x)) {
      if (!std::isfinite(value)) {
        texts.emplace_back(std::isnan(value) ? "NaN" : value < 0 ? "-INF" : "INF");
      } else {
        texts.push_back(x.type() == ElementType::Double ? spell(value) : spell(static_cast<float>(value)));
      }
    }
  }
  return Tensor::ofStrings(x.shape(), std::move(texts));
}

template <class T>
bool parse(std::string_view text, T& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

double parseReal(const std::string& text) {
  double number = 0;
  if (!parse(text, number)) badInput(quote(text), " is not a number");
  return number;
}

int64_t parseInteger(const std::string& text) {
  if (int64_t number = 0; parse(text, number)) return number;
  if (uint64_t number = 0; parse(text, number)) return static_cast<int64_t>(number);
  return Tensor::scalar(ElementType::Double, parseReal(text)).intAt(0);
}

Tensor fromStrings(const Tensor& x, bool asIntegers) {
  if (asIntegers) {
    Integers numbers = Integers::filled(x.shape());
    for (int64_t i = 0; i < x.size(); ++i) numbers[i] = parseInteger(x.strings()[i]);
    return numbers.release();
  }
  Reals numbers = Reals::filled(x.shape());
  for (int64_t i = 0; i < x.size(); ++i) numbers[i] = parseReal(x.strings()[i]);
  return numbers.release();
}

/// float8e8m0 holds powers of two alone, and has rounding modes of its own.
Tensor toPowersOfTwo(const Tensor& x, const CastParams& params) {
  constexpr int kBias = 127, kHighest = 254, kNaN = 255;
  const double threshold = params.roundMode == "up" ? std::nextafter(0.5, 1) : params.roundMode == "down" ? 1 : 0.75;
  const auto encode = [&](double value) {
    if (std::isnan(value)) return kNaN;
    int exponent = 0;
    const double fraction = std::frexp(std::abs(value), &exponent);
    const int code = kBias + exponent - (fraction < threshold ? 1 : 0);
    if (std::isinf(value) || code > kHighest) return params.saturate ? kHighest : kNaN;
    if (value == 0 || code < 0) return params.saturate ? 0 : kNaN;
    return code;
  };
  return reinterpreted(mapElements(ElementType::UInt8, encode, x), ElementType::Float8E8M0);
}

void cast(Call& call) {
  const auto params = call.params<CastParams>();
  const Tensor& x = call.input(0);
  const bool toPowers = params.to == ElementType::Float8E8M0 && x.type() != params.to;
  call.give(toPowers ? toPowersOfTwo(x, params) : castTo(x, params.to, params.saturate));
}

void bitCast(Call& call) {
  const ElementType type = call.params<BitCastParams>().to;
  const Tensor& x = call.input(0);
  require(bitWidth(type) == bitWidth(x.type()) && bitWidth(type) > 0, typeName(x.type()), " and ", typeName(type),
          " differ in width");
  const Tensor result = reinterpreted(x, type == ElementType::Bool ? ElementType::UInt8 : type);
  call.give(castTo(result, type));
}

}  // namespace

Tensor castTo(const Tensor& x, ElementType type, bool saturate) {
  if (x.type() == type) return x;
  if (type == ElementType::String) return toStrings(x);
  if (x.type() == ElementType::String) return castTo(fromStrings(x, isInteger(type)), type, saturate);
  if (type == ElementType::Bool) return mapElements(type, [](double value) { return value != 0; }, x);
  // Going through double would round a wide integer twice.
  if (isIntegral(x.type()) && (isInteger(type) || (type == ElementType::Float && isSigned(x.type())))) {
    return mapElements<int64_t>(type, [](int64_t value) { return value; }, x);
  }
  if (isFloating(type) && bitWidth(type) == 8) {
    const auto encode = [=](double value) { return encodeSmallFloat(type, value, saturate); };
    return reinterpreted(mapElements(ElementType::UInt8, encode, x), type);
  }
  return mapElements(type, [](double value) { return value; }, x);
}

void addCastKernels(KernelTable& table) {
  table.add({Op::Cast, Op::CastLike}, cast);
  table.add({Op::BitCast}, bitCast);
}

}  // namespace onnxfold::reference
