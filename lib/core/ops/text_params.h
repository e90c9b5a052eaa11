#pragma once

#include "core/ops/op_view.h"

/// Parameters of the operators on strings and tokens.
namespace onnxfold {

struct StringNormalizerParams {
  static std::optional<StringNormalizerParams> read(const OpView& view);

  enum class Case { Keep, Lower, Upper };

  Case change = Case::Keep;
  Strings stopWords;
  bool caseSensitive = false;
};

struct StringSplitParams {
  static std::optional<StringSplitParams> read(const OpView& view);

  /// Empty: any run of white space.
  std::string delimiter;
  int64_t maxSplits = INT64_MAX;
};

/// TfIdfVectorizer.
struct NgramParams {
  static std::optional<NgramParams> read(const OpView& view);

  enum class Mode { Frequency, Presence, WeightedFrequency };
  struct Ngram {
    /// Integer tokens are spelled in decimal.
    Strings tokens;
    int64_t column = 0;
  };

  Mode mode = Mode::Frequency;
  int64_t minLength = 1, maxLength = 1, maxSkip = 0, columns = 0;
  std::vector<Ngram> ngrams;
  /// By column; empty for all ones.
  Floats weights;
};

}  // namespace onnxfold
