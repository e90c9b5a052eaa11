#pragma once

#include <unordered_map>

#include "passes/speed/weighted_layer.h"

namespace onnxfold::speed {

/// Values that have the same channels: layers write them, nodes that keep channels apart pass them on, and only
/// layers read them in the end. So channels can be dropped or added in all of them together.
class ChannelGroup {
 public:
  /// Grows the group from a layer's result. False if it is not closed; `values` then holds what was reached.
  bool gather(const WeightedLayer& source);

  int64_t channels() const { return channels_; }
  const Operands& values() const { return values_; }
  /// Of the layers that write or read the channels.
  std::vector<Tensor> weights() const;
  /// For each channel, whether all readers have zero weights for it, or find only zeros in it.
  std::vector<bool> deadChannels() const;
  /// Builds it anew with these of its channels. An index past the end stands for a channel that nothing uses.
  Outcome rebuild(const Ints& picks, Patch& patch) const;

 private:
  /// An axis of a constant input that runs over the channels.
  struct Parameter {
    size_t input;
    int64_t axis;
  };
  struct Member {
    std::vector<Parameter> parameters;
    bool readsChannels = false;
  };
  using Built = std::unordered_map<const Node*, const Value*>;
  using Zeros = std::unordered_map<const Value*, std::vector<bool>>;

  void addValue(const Value& value);
  bool addParameter(const Node& node, size_t input, int64_t axis);
  bool addWriter(const Node& node);
  bool addReader(const Use& use);
  bool addInner(const Node& node);
  bool contains(const Value* value) const;
  const std::vector<bool>& zerosOf(const Value& value, Zeros& known) const;
  const Value& build(const Node& node, const Ints& picks, Built& built, Patch& patch) const;

  int64_t channels_ = 0, axis_ = 1, rank_ = 0;
  Operands values_;
  std::vector<WeightedLayer> readers_;
  std::unordered_map<const Node*, Member> members_;
};

}  // namespace onnxfold::speed
