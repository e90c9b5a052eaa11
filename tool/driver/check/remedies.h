#pragma once

#include "tool/driver/check/checks.h"

/// Remedies that are commands. Each ends in the command, which follows ": ", so that it can be pasted.
namespace onnxfold {

/// An `optimize` that has been tried, after which the model passes the gates that only read it. Where there is none,
/// `otherwise` and how far one gets.
std::string optimizeRemedy(CheckSubject& subject, std::string_view otherwise);
/// `onnxfold optimize` on the model with no other flag.
std::string plainOptimizeCommand(const CheckSubject& subject);
/// `onnxfold NAME BASELINE MODEL`.
std::string comparisonCommand(std::string_view name, const CheckSubject& subject);

}  // namespace onnxfold
