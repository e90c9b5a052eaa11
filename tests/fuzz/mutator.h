#pragma once

#include <string>

#include "core/base/random.h"

namespace onnxfold::fuzz {

/// Changes a few bytes, or in a model's text a few numbers and words, so that most mutants still parse.
void mutate(std::string& input, Random& random);

}  // namespace onnxfold::fuzz
