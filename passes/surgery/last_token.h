#pragma once

#include "core/ir/model.h"

namespace onnxfold {

/// Cuts a language model's logits, [batch, length, vocabulary], down to the last token's. The model needs its facts.
void keepLastToken(Model& model);

}  // namespace onnxfold
