#include <cmath>

#include "core/sym/analysis.h"
#include "tests/random/trial.h"

namespace onnxfold::test {
namespace {

/// The numbers that symbols stand for in one run. A symbol gets its number where it first stands alone.
class Bindings {
 public:
  bool agree(const Dims& claimed, const Ints& actual) {
    bool agrees = claimed.size() == actual.size();
    for (size_t i = 0; agrees && i < claimed.size(); ++i) agrees = agree(claimed[i], actual[i]);
    return agrees;
  }

 private:
  bool agree(Dim claimed, int64_t actual) {
    const Dims symbols = symbolsIn(claimed);
    const bool standsAlone = symbols.size() == 1 && symbols[0] == claimed;
    for (const auto& [symbol, number] : known_) claimed = substitute(claimed, symbol, number);
    if (claimed.isConstant()) return claimed.value() == actual;
    if (standsAlone) known_.emplace_back(claimed, actual);
    return true;
  }

  std::vector<std::pair<Dim, int64_t>> known_;
};

std::string brokenClaim(const Facts& facts, const Tensor& tensor, Bindings& bindings) {
  if (facts.type != ElementType::Undefined && facts.type != tensor.type()) return "its type";
  if (facts.shape && !bindings.agree(*facts.shape, tensor.shape())) return "its shape";
  if (facts.elements && !bindings.agree(*facts.elements, tensor.toInts())) {
    return cat("its elements ", toString(*facts.elements), ", which are ", tensor.toInts());
  }
  if (tensor.type() == ElementType::String) return "";
  for (const double x : tensor.toDoubles()) {
    if (std::isnan(x) ? !facts.range.mayBeNaN : x < facts.range.low || x > facts.range.high) {
      return cat("its range from ", facts.range.low, " to ", facts.range.high, ", which lacks ", x);
    }
  }
  return "";
}

bool bindInputs(const Model& model, const Feed& feed, Bindings& bindings) {
  for (const Value* input : model.graph->inputs()) {
    const auto given = feed.find(input->name());
    if (given == feed.end() || !given->second.isTensor() || !input->shape()) continue;
    if (!bindings.agree(*input->shape(), given->second.tensor.shape())) return false;
  }
  return true;
}

}  // namespace

bool fitsDeclarations(const Model& model, const Feed& feed) {
  Bindings bindings;
  return bindInputs(model, feed, bindings);
}

std::string brokenFact(const Model& model, const Feed& feed, const Operands& values, std::span<const Datum> data) {
  Bindings bindings;
  bindInputs(model, feed, bindings);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!data[i].isTensor()) continue;
    const std::string claim = brokenClaim(values[i]->facts(), data[i].tensor, bindings);
    if (claim.empty()) continue;
    return cat(values[i]->producer()->describe(), " gives ", describe(data[i].tensor), "; inferred was ",
               describe(values[i]->facts()), ", wrong in ", claim);
  }
  return "";
}

}  // namespace onnxfold::test
