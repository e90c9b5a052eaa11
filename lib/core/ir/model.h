#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "core/ir/graph.h"

namespace onnxfold {

struct OpsetImport {
  std::string domain;
  int version = 0;
};

/// A model-local function. Its body's attributes may be references to those of the call.
struct Function {
  std::string domain, name, overload;
  /// Attributes without a default, and those with one.
  Strings parameters;
  Attributes defaults;
  std::vector<OpsetImport> opsets;
  std::unique_ptr<Graph> body;
  /// Serialized fields that the IR does not model. Only `io` reads them.
  std::string opaque;
};

/// In the file's order. Their domains, names and overloads must not change.
class Functions {
 public:
  /// Throws BadInput if one with its domain, name and overload is there.
  void add(Function function);
  const Function* find(std::string_view domain, std::string_view name, std::string_view overload) const;

  size_t size() const { return list_.size(); }
  bool empty() const { return list_.empty(); }
  auto begin() { return list_.begin(); }
  auto end() { return list_.end(); }
  auto begin() const { return list_.begin(); }
  auto end() const { return list_.end(); }

 private:
  std::vector<Function> list_;
  std::map<std::tuple<std::string, std::string, std::string>, size_t, std::less<>> places_;
};

/// Below IR version 4 a file lists every initializer as an input. In memory they are plain constants;
/// `io` lists them again when it saves.
struct Model {
  /// The version of a domain's opset, or 0 if the model does not import it.
  int opset(std::string_view domain = "") const;
  /// Adds the import, unless the domain has one.
  void importOpset(std::string_view domain, int version);
  /// The local function that a node calls, if any.
  const Function* findFunction(const Node& call) const;
  /// Copies no weights. Names, facts and node order stay.
  Model clone() const;

  int64_t irVersion = 8;
  std::vector<OpsetImport> opsets;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Functions functions;
  /// Serialized fields that the IR does not model: producer, metadata, doc string. Only `io` reads them.
  std::string opaque;
};

}  // namespace onnxfold
