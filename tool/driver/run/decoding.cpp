#include "tool/driver/run/decoding.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/transform.h"
#include "tool/driver/run/input_domain.h"

namespace onnxfold {
namespace {

/// The last element of each row, plus `step`.
Tensor advanced(const Tensor& positions, int64_t step) {
  const Tensor last =
      positions.rank() > 0 ? sliced(positions, positions.rank() - 1, positions.dim(-1) - 1, 1) : positions;
  Ints values = last.toInts();
  for (int64_t& value : values) value += step;
  return Tensor::ofInts(last.type(), last.shape(), values);
}

/// For each row of the batch, the most likely token after the last position.
Ints greedyTokens(const KvCache& cache, const std::vector<Datum>& outputs) {
  const Tensor& logits = outputs[*cache.logits].tensor;
  require(logits && logits.rank() >= 2 && logits.size() > 0, "the decoder gives no logits to pick a token from");
  const int64_t rowSize = logits.size() / logits.dim(0);
  std::vector<double> last(logits.dim(-1));
  Ints tokens;
  for (int64_t row = 1; row <= logits.dim(0); ++row) {
    loadElements(logits.type(), logits.bytes().data(), row * rowSize - std::ssize(last), std::span(last));
    tokens.push_back(std::ranges::max_element(last) - last.begin());
  }
  return tokens;
}

/// The inputs of the step after the one that took `feed` and gave `outputs`.
Feed nextStep(const KvCache& cache, Feed feed, const std::vector<Datum>& outputs, const Ints& tokens) {
  const Shape prompt = feed.at(cache.tokens->name()).tensor.shape();
  for (auto& [name, datum] : feed) {
    // Token types and the like go on as they ended.
    if (mentions(name, "type") && datum.isTensor() && datum.tensor.shape() == prompt) datum = advanced(datum.tensor, 0);
  }
  feed[cache.tokens->name()] = Tensor::ofInts(cache.tokens->type(), {std::ssize(tokens), 1}, tokens);
  for (const Value* input : cache.positions) feed[input->name()] = advanced(feed.at(input->name()).tensor, 1);
  for (const Value* input : cache.masks) {
    const Tensor mask = feed.at(input->name()).tensor;
    require(mask.rank() == 2, "the mask ", quote(input->name()), " has no row of tokens to append to");
    feed[input->name()] = concatenated({mask, Tensor::filled(mask.type(), {mask.dim(0), 1}, 1)}, 1);
  }
  for (const KvCache::Entry& entry : cache.entries) {
    // A merged decoder gives the encoder's keys and values once, and empty tensors from then on.
    const Datum& present = outputs[entry.present];
    if (entry.lengthAxis || present.tensor.size() > 0) feed[entry.past->name()] = present;
  }
  if (cache.branchSwitch != nullptr) {
    Datum& flag = feed.at(cache.branchSwitch->name());
    flag = Tensor::filled(ElementType::Bool, flag.tensor.shape(), 1);
  }
  return feed;
}

}  // namespace

void requireDecoder(const KvCache& cache) {
  require(cache.canGenerate(),
          "--generate needs token ids, logits and a KV cache: inputs named past... that outputs named present... "
          "continue");
}

Decoding::Decoding(KvCache cache, Feed prompt) : cache_(std::move(cache)), feed_(std::move(prompt)) {
  requireDecoder(cache_);
}

const Feed& Decoding::feed() {
  if (!outputs_.empty()) feed_ = nextStep(cache_, std::move(feed_), outputs_, tokens_);
  outputs_.clear();
  return feed_;
}

const Ints& Decoding::take(std::vector<Datum> outputs) {
  outputs_ = std::move(outputs);
  return tokens_ = greedyTokens(cache_, outputs_);
}

}  // namespace onnxfold
