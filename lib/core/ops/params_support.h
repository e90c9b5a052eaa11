#pragma once

#include <span>
#include <string_view>

#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"

/// What the `read` and `write` functions share.
namespace onnxfold {

/// An axis counted from the front. Nothing if it is negative and the rank is unknown.
std::optional<int64_t> frontAxis(int64_t axis, std::optional<int64_t> rank, std::string_view attribute = "axis");

/// The place of a string attribute's value among its choices. The error lists them.
size_t readChoice(const OpView& view, std::string_view attribute, std::span<const std::string_view> choices,
                  size_t fallback = 0);

/// Whether the node has an output from this one on that is named or used.
bool hasOutputFrom(const Node& node, size_t first);

/// Writes a list as the attribute `name` in old opsets, and as input 1 in later ones.
void writeList(NodeDraft& draft, std::string_view name, const Ints& values);

/// Sets an attribute, unless the value is its default.
void writeInt(NodeDraft& draft, std::string_view name, int64_t value, int64_t fallback = 0);
void writeFloat(NodeDraft& draft, std::string_view name, float value, float fallback);
void writeFlag(NodeDraft& draft, std::string_view name, bool value, bool fallback = false);

/// `kernel` is the one that a weight implies, and may be empty. Nothing if neither it nor kernel_shape is there.
std::optional<Window> readWindow(const OpView& view, const Ints& kernel);
/// All but kernel_shape.
void writeWindow(NodeDraft& draft, const Window& window);

/// Where an activation bends, jumps or crosses its middle.
std::vector<double> kinksOf(const ActivationParams& activation);
/// The activation of a FusedConv or a FusedGemm. Nothing for one that ActivationParams cannot hold.
std::optional<ActivationParams> readFusedActivation(const OpView& view);
void writeFusedActivation(NodeDraft& draft, const ActivationParams& activation);

}  // namespace onnxfold
