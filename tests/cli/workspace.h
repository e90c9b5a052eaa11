#pragma once

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <string>
#include <vector>

#include "core/base/text.h"

namespace onnxfold {

struct Finished {
  bool says(std::string_view text) const { return (out + err).find(text) != std::string::npos; }

  /// 128 plus the signal, if one ended it.
  int status = 0;
  std::string out, err;
};

/// A fresh folder in which shell commands find the built `onnxfold`. It holds the sample as model.onnx.
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  ~Workspace();

  /// These run a line of bash. The second fails the test unless it ends with `status`.
  Finished run(const std::string& command) const;
  Finished expect(int status, const std::string& command) const;

  std::filesystem::path path(const std::string& name) const { return work_ / name; }
  bool has(const std::string& name) const { return std::filesystem::exists(path(name)); }
  std::string read(const std::string& name) const;
  void write(const std::string& name, std::string_view contents) const;
  /// A text model of opset 18 with this graph.
  void writeGraph(const std::string& name, std::string_view graph) const;
  /// Hidden files too, sorted.
  std::vector<std::string> files() const;

 private:
  std::filesystem::path base_, work_;
};

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

}  // namespace onnxfold
