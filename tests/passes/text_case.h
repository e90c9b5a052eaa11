#pragma once

/// The text tests of passes: every tests/passes/FOLDER/*.onnxtxt. `passes_tests -c FOLDER` runs one folder.
///
/// A test is a model in ONNX's text syntax below comment lines, all of them optional:
///
///   # passes: fold-pad, constants    only these passes; without it, all that are on by default
///   # enable: NAME                   more passes, which are off by default; `skip` and `keep` are lists too
///   # target: onnxruntime            another built-in one, or a profile's path
///   # opset: 13                      for a model without a <ir_version: …> header; 18 if not given
///   # weights: w b                   inputs that become constants with seeded values
///   # shapes: x=1,3,7,7 | x=2,3,8,9  sizes of dynamic inputs; each alternative is run. Others get 2, 3, 4, … by name
///   # values: v=0.5..2 c=1 | c=0     a range or a fixed value; each alternative is run. The default is -2..2
///   # tolerance: 0.1                 as a share of the largest output, where a rewrite changes roundings on purpose
///   # run: no                        the reference backend cannot run the model
///   # miss: not 0                    a near miss has this text in its reason; repeatable
///   # ops: Conv Relu Relu            the result has exactly these operators, in any order, subgraphs included
///
/// The expected graph stands below a `# after:` line. It is a whole model, or only the
/// `<initializers> { nodes }` of one, which borrows the test's signature. It is compared up to names and order; only
/// the attributes that it spells are compared, and the input `_` stands for any constant. A test with neither an
/// expected graph nor `ops` must come out with no rewrite.
///
/// Original and result must give the same outputs on the reference backend, the result must satisfy ONNX's checker,
/// and a second run must change nothing.
///
/// `# case: TITLE` starts another test in the same file. Comment lines above the first one hold for all of them.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/ir/model.h"
#include "passes/engine/options.h"
#include "runtime/backend/runner.h"

namespace onnxfold::test {

struct TextCase {
  /// The last value of a header, or the fallback.
  std::string header(const std::string& key, const std::string& fallback = "") const;
  /// That value, split at spaces and commas.
  Strings words(const std::string& key) const;

  RewriteOptions options() const;
  Model original() const;
  /// Only if `after` is not empty.
  Model expected() const;
  /// Seeded inputs, for each alternative of `shapes` and `values`.
  std::vector<Feed> feeds(const Model& model) const;

  std::string title, before, after;
  std::map<std::string, Strings> headers;
};

std::vector<TextCase> readCases(const std::filesystem::path& file);

/// The first way in which the graphs differ, or nothing.
std::string graphDifference(const Graph& expected, const Graph& actual);
/// `tolerance` is a share of the largest expected value; a negative one is chosen by the element type.
std::string tensorDifference(const Tensor& expected, const Tensor& actual, double tolerance = -1);

}  // namespace onnxfold::test
