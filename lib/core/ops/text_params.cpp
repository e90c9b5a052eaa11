#include "core/ops/text_params.h"

#include <algorithm>

#include "core/ops/attribute_choice.h"

namespace onnxfold {

std::optional<StringNormalizerParams> StringNormalizerParams::read(const OpView& view) {
  return StringNormalizerParams{static_cast<Case>(readChoice(view, "case_change_action", {"NONE", "LOWER", "UPPER"})),
                                view.attributes().getStrings("stopwords"),
                                view.attributes().getFlag("is_case_sensitive", false)};
}

std::optional<StringSplitParams> StringSplitParams::read(const OpView& view) {
  const int64_t limit = view.attributes().getInt("maxsplit", -1);
  return StringSplitParams{view.attributes().getString("delimiter", ""), limit < 0 ? INT64_MAX : limit};
}

std::optional<NgramParams> NgramParams::read(const OpView& view) {
  const Attributes& attributes = view.attributes();
  NgramParams params{static_cast<Mode>(readChoice(view, "mode", {"TF", "IDF", "TFIDF"})),
                     attributes.getInt("min_gram_length"), attributes.getInt("max_gram_length"),
                     attributes.getInt("max_skip_count")};
  require(params.minLength > 0 && params.minLength <= params.maxLength && params.maxSkip >= 0,
          "the n-gram lengths or the skip count are out of range");
  params.weights = attributes.getFloats("weights");
  Strings pool = attributes.getStrings("pool_strings");
  for (const int64_t token : attributes.getInts("pool_int64s")) pool.push_back(cat(token));
  Ints starts = attributes.getInts("ngram_counts");
  starts.push_back(std::ssize(pool));
  require(starts[0] >= 0 && std::is_sorted(starts.begin(), starts.end()), "ngram_counts does not fit the pool");
  const Ints columns = attributes.getInts("ngram_indexes");
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    for (int64_t first = starts[length - 1]; first + length <= starts[length]; first += length) {
      require(params.ngrams.size() < columns.size(), "ngram_indexes is shorter than the pool");
      params.ngrams.push_back(
          {Strings(pool.begin() + first, pool.begin() + first + length), columns[params.ngrams.size()]});
    }
  }
  for (const int64_t column : columns) {
    require(column >= 0 && column < INT64_MAX, "ngram_indexes holds ", column);
    params.columns = std::max(params.columns, column + 1);
  }
  return params;
}

}  // namespace onnxfold
