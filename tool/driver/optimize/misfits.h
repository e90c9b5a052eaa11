#pragma once

#include "core/base/error.h"
#include "passes/engine/journal.h"
#include "passes/engine/options.h"

/// Says why a result does not fit its target.
namespace onnxfold {

/// Thrown by `optimize`, as Unsupported.
class MisfitError : public Error {
 public:
  MisfitError(std::string cause, Strings cut) : Error(Kind::Unsupported, std::move(cause)), cut_(std::move(cut)) {}

  /// The outputs of the largest head that fits. Empty if none does.
  const Strings& cut() const { return cut_; }

 private:
  Strings cut_;
};

/// The nodes that do not fit, by reason. Empty if the rewritten model fits.
std::string describeMisfits(const Model& model, const Limits& limits, const Journal& journal);

/// Whether it is an operator that we know, one of the model, or one with a domain of its own.
bool isOperatorName(const std::string& name, const Model& model);
/// Throws BadInput for any other name in the lists, since it would allow or deny nothing.
void requireOperatorNames(const Limits& limits, const Model& model);

}  // namespace onnxfold
