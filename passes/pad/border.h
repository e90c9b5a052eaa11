#pragma once

#include <string>
#include <variant>

#include "passes/match/values.h"

namespace onnxfold::padding {

/// Why a Pad stays, as the end of a sentence about the node that is in its way. Empty if nothing is.
using Refusal = std::string;

/// What a Pad has put around a tensor, as it looks at some value downstream of the Pad.
struct Border {
  static Border of(const Node& pad, const PadParams& params);

  bool touches(int64_t axis) const { return begin[axis] != 0 || end[axis] != 0; }
  /// Whether the fill equals a zero point, which is 0 if null.
  bool isFilledWith(const Value* zeroPoint) const;

  PadMode mode = PadMode::Constant;
  /// Per axis: the amounts, and the size without them.
  Dims begin, end, inner;
  /// The fill is a number, or the contents of `source` (along `sourceAxis`, if it has several elements), or unknown.
  std::optional<double> fill;
  const Value* source = nullptr;
  std::optional<int64_t> sourceAxis;
  /// No element inside the border is below the fill.
  bool fillIsLowest = false;
};

/// Whether padding before the node can be turned into padding after it.
bool isPassable(const Node& node);
/// Moves the border from input 0 of such a node to its output 0.
Refusal carry(Border& border, const Node& node);

/// How a consumer does the padding itself. monostate: it needs none.
struct Absorption {
  std::variant<std::monostate, ConvParams, ConvTransposeParams, PoolParams> params;
  /// The activation after a MaxPool that hides the difference between the fill and no fill.
  const Node* clamp = nullptr;
};

bool isWindowed(const Node& node);
/// Plans how such a node takes over the border of its input 0.
Refusal absorb(const Border& border, const Node& consumer, const Patch& patch, Absorption& result);

/// Runtimes disagree about SAME with dilation, and where the stride is so wide that the total would be negative.
bool sameIsPortable(const Window& window);

}  // namespace onnxfold::padding
