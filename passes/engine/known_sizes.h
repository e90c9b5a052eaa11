#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "core/ir/model.h"
#include "core/ops/schemas.h"

namespace onnxfold {

/// What holds of the dynamic sizes wherever the model runs, because one of its nodes would fail otherwise.
///
/// Runtimes do not check that input dimensions of one name are equal, and exporters reuse names. So while this lives,
/// each such dimension has a symbol of its own in its input's facts, until a node forces it to equal another.
class KnownSizes {
 public:
  explicit KnownSizes(Model& model);
  KnownSizes(const KnownSizes&) = delete;
  ~KnownSizes();

  /// Infers all facts anew. What it has learned stays true after the nodes that showed it are gone.
  void infer(const Schemas* schemas);

  bool isNeverZero(const Dim& size) const;
  /// The same, given that no input is empty.
  bool isZeroOnlyForEmptyInputs(const Dim& size) const;

 private:
  /// A symbol's input dimension. `size` is the symbol, or an expression if it is known to broadcast to another.
  struct Namesake {
    std::string name;
    size_t order;
    Dim size;
  };
  /// The size that a Reshape's -1 stands for: the number of elements over the product of the other sizes.
  struct Quotient {
    Dim size, count, rest;
    /// The Reshape's shapes, with 1 for the -1.
    Dims from, to;
    size_t open;
  };

  Dim addSymbol(const std::string& name);
  Dim resolved(Dim size) const;
  void learnEqualities(const Node& node);
  void learnFromReshape(const Node& reshape);
  void learnFromBroadcasts(const Dims& from, const Dims& to);
  void learnFromHeads(const Node& node);
  void demandEqual(const Dim& left, const Dim& right);
  bool learnFromPair(const Dim& gap, const Dim& first, const Dim& second);
  bool learnBroadcast(const Dim& gap, const Dim& symbol, const Dim& whole);
  void learnNonZero(const Node& node);

  Model& model_;
  std::vector<std::optional<Dims>> declared_;
  std::unordered_set<std::string> takenNames_;
  std::unordered_map<Dim, Namesake> namesakes_;
  /// What symbols have turned out to be, until the inputs' facts are updated.
  std::unordered_map<Dim, Dim> replacements_;
  std::vector<Quotient> quotients_;
  /// For the difference of two sizes: the only ratio that they can have if they are not equal.
  std::unordered_map<Dim, Dim> otherRatios_;
  std::unordered_set<Dim> inputSymbols_, nonZero_;
  bool sharesNames_ = false;
};

}  // namespace onnxfold
