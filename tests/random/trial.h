#pragma once

#include <set>

#include "core/base/random.h"
#include "tests/passes/text_case.h"

namespace onnxfold::test {

/// A generated model, which may be invalid, with inputs that it may refuse.
struct Trial {
  Model model;
  std::vector<Feed> feeds;
  RewriteOptions options;
  /// As for `tensorDifference`.
  double tolerance = -1;
  std::string origin;
};

/// A graph grown from nothing, out of the motifs that exporters write.
Trial growTrial(Random& random);
/// The passes' text tests that can run, in a fixed order.
std::vector<TextCase> runnableCases();
/// One of the passes' text tests after a few random changes. Each rule has such tests, so each gets near misses.
Trial mutateTrial(const TextCase& test, Random& random);
Trial unchangedTrial(const TextCase& test);

struct Verdict {
  /// False if the model is invalid, or runs on none of its inputs.
  bool counts = false;
  /// Empty if all is well.
  std::string failure;
  std::set<std::string> passesThatFired;
};

/// Checks that the inferred facts hold, that the cpu backend agrees with the reference, that the rewritten model
/// is valid and computes the same, and that a second run changes nothing.
Verdict judge(const Trial& trial);

/// Whether the inputs have their declared shapes, with one size for each name.
bool fitsDeclarations(const Model& model, const Feed& feed);
/// The first claim that one run's values contradict, or nothing. `values` are in topological order.
std::string brokenFact(const Model& model, const Feed& feed, const Operands& values, std::span<const Datum> data);

template <class List>
auto pick(Random& random, const List& choices) {
  return *(std::begin(choices) + random.between(0, std::ssize(choices) - 1));
}
template <class T>
T pick(Random& random, std::initializer_list<T> choices) {
  return pick<std::initializer_list<T>>(random, choices);
}

}  // namespace onnxfold::test
