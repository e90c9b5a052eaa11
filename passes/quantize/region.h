#pragma once

#include <unordered_map>

#include "passes/quantize/layer.h"
#include "passes/quantize/mix.h"
#include "passes/quantize/statistics.h"

namespace onnxfold::quantize {

/// The nodes of one graph that read bytes: the layers with static ranges, and the cheap nodes between them, which
/// would otherwise convert to float and back.
class Region {
 public:
  enum class Role {
    Layer,
    /// It has an integer form, with a grid of its own for the result.
    Arithmetic,
    /// Its result stays on the grid of its input.
    Move,
    /// It is written as arithmetic.
    Activation,
    /// It computes in float, but a layer needs its input in bytes anyway.
    Reader,
  };

  /// Before there are statistics, it is as large as it may become.
  Region(const Graph& graph, const Mix& mix, const RewriteOptions& options, const Statistics* statistics);

  std::optional<Role> roleOf(const Node& node) const;
  /// The inputs that it reads as bytes.
  std::vector<size_t> byteInputs(const Node& node) const;
  /// What becomes bytes after it: its output, or that of a Relu or Clip behind it. Null if that stays float.
  const Value* byteResult(const Node& node) const;

 private:
  std::optional<Role> possibleRole(const Node& node, const Mix& mix) const;
  bool findsBytes(const Node& node) const;
  bool joinsUnlikeScales(const Node& node, const Statistics& statistics) const;

  const RewriteOptions& options_;
  std::unordered_map<const Node*, Role> roles_;
  std::set<std::string> bytes_;
};

/// An activation as a gate that depends on x, or as x times that gate.
struct Gate {
  static std::optional<Gate> of(const Node& node);
  /// Outside of this, the activation is as good as constant.
  Range matters() const;
  /// Gelu's gate is no sigmoid, so it gets the slope that suits its data.
  Gate fittedTo(const TensorStatistics& data) const;
  /// The mean square by which it then differs.
  double errorOn(const TensorStatistics& data) const;

  /// clip(slope x + offset, 0, 1), or else sigmoid(slope x).
  bool isHard = false;
  double slope = 1, offset = 0;
  bool multiplies = true;
  /// Otherwise it is written so only where the mix lists it.
  bool isExact = true;
};

}  // namespace onnxfold::quantize
