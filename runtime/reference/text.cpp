#include <algorithm>
#include <map>

#include "core/ops/text_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

using Case = StringNormalizerParams::Case;

const Strings& stringsOf(const Tensor& tensor) {
  require(tensor.type() == ElementType::String, "the input must hold strings");
  return tensor.strings();
}

void stringConcat(Call& call) {
  const Shape shape = broadcastShape(call.input(0).shape(), call.input(1).shape());
  const Tensor left = expand(call.input(0), shape), right = expand(call.input(1), shape);
  requireRoomFor(left.byteSize() + right.byteSize());
  Strings result = stringsOf(left);
  for (size_t i = 0; i < result.size(); ++i) result[i] += stringsOf(right)[i];
  call.give(Tensor::ofStrings(shape, std::move(result)));
}

std::string withCase(std::string text, Case wanted) {
  if (wanted == Case::Keep) return text;
  const char from = wanted == Case::Lower ? 'A' : 'a', to = wanted == Case::Lower ? 'a' : 'A';
  for (char& c : text) {
    if ((c & 0x80) != 0) unsupported("the case of text outside ASCII cannot be changed: ", quote(text));
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return text;
}

void stringNormalizer(Call& call) {
  auto params = call.params<StringNormalizerParams>();
  const Tensor& x = call.input(0);
  require(x.rank() == 1 || (x.rank() == 2 && x.dim(0) == 1), "the shape must be [C] or [1,C], not ", x.shape());
  const Case compared = params.caseSensitive || params.stopWords.empty() ? Case::Keep : Case::Lower;
  for (std::string& word : params.stopWords) word = withCase(word, compared);
  Strings kept;
  for (const std::string& word : stringsOf(x)) {
    if (std::count(params.stopWords.begin(), params.stopWords.end(), withCase(word, compared)) == 0)
      kept.push_back(withCase(word, params.change));
  }
  if (kept.empty()) kept.emplace_back();
  const Shape shape = withDim(x.shape(), -1, std::ssize(kept));
  call.give(Tensor::ofStrings(shape, std::move(kept)));
}

/// Appends to `parts`.
void splitText(std::string_view text, const StringSplitParams& params, Strings& parts) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  const bool bySpace = params.delimiter.empty();
  for (int64_t splits = 0;; ++splits) {
    if (bySpace) text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    if (bySpace && text.empty()) return;
    const size_t end = splits == params.maxSplits ? text.npos
                       : bySpace                  ? text.find_first_of(kSpace)
                                                  : text.find(params.delimiter);
    // While the list moves to one of twice its size, both are there.
    if (parts.size() == parts.capacity()) requireRoomFor(3 * parts.size() * sizeof(std::string));
    parts.emplace_back(text.substr(0, end));
    if (end == text.npos) return;
    text.remove_prefix(end + params.delimiter.size());
  }
}

void stringSplit(Call& call) {
  const auto params = call.params<StringSplitParams>();
  const Tensor& x = call.input(0);
  Integers counts = Integers::filled(x.shape());
  Strings parts;
  int64_t *count = counts.data(), widest = 0;
  for (const std::string& text : stringsOf(x)) {
    const int64_t before = std::ssize(parts);
    splitText(text, params, parts);
    widest = std::max(widest, *count++ = std::ssize(parts) - before);
  }
  const Integers sources = Integers::filled(joined(x.shape(), {widest}), -1);
  int64_t next = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    for (int64_t j = 0; j < counts[i]; ++j) sources[i * widest + j] = next++;
  }
  call.give(
      takeRuns(Tensor::ofStrings({next}, std::move(parts)), sources.shape(), sources, 1, zeroOf(ElementType::String)));
  call.setOutput(1, counts.release());
}

void countNgrams(std::span<const std::string> tokens, const NgramParams& params,
                 const std::map<Strings, int64_t>& columns, double* counts) {
  const int64_t size = std::ssize(tokens),
                longest = params.ngrams.empty() ? 0 : std::ssize(params.ngrams.back().tokens);
  Strings ngram;
  for (int64_t skip = 0; skip <= std::min(params.maxSkip, size); ++skip) {
    // A single token skips nothing, and counts only once.
    const int64_t shortest = std::max<int64_t>(params.minLength, skip > 0 ? 2 : 1);
    for (int64_t first = 0; first < size; ++first) {
      ngram.clear();
      for (int64_t i = first; i < size && std::ssize(ngram) < std::min(params.maxLength, longest); i += skip + 1) {
        ngram.push_back(tokens[i]);
        const auto found = columns.find(ngram);
        if (std::ssize(ngram) >= shortest && found != columns.end()) ++counts[found->second];
      }
    }
  }
}

void tfIdf(Call& call) {
  const auto params = call.params<NgramParams>();
  const Tensor x = castTo(call.input(0), ElementType::String);
  std::map<Strings, int64_t> columns;
  for (const NgramParams::Ngram& ngram : params.ngrams) columns.emplace(ngram.tokens, ngram.column);
  const Reals counts = Reals::filled(withDim(x.shape(), -1, params.columns));
  Lanes(x.shape(), x.rank() - 1).forEach([&](int64_t start, int64_t row) {
    double* own = counts.data() + row * params.columns;
    countNgrams(std::span(x.strings()).subspan(start, x.dim(-1)), params, columns, own);
    for (int64_t i = 0; i < params.columns && params.mode != NgramParams::Mode::Frequency; ++i) {
      if (params.mode == NgramParams::Mode::Presence) own[i] = own[i] > 0;
      if (i < std::ssize(params.weights)) own[i] *= params.weights[i];
    }
  });
  call.give(counts.to(ElementType::Float));
}

}  // namespace

void addTextKernels(KernelTable& table) {
  table.add({Op::StringConcat}, stringConcat);
  table.add({Op::StringNormalizer}, stringNormalizer);
  table.add({Op::StringSplit}, stringSplit);
  table.add({Op::TfIdfVectorizer}, tfIdf);
}

}  // namespace onnxfold::reference
