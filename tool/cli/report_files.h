#pragma once

#include <filesystem>

#include "tool/cli/console.h"
#include "tool/driver/bench/bench_result.h"

namespace onnxfold::tool {

/// Makes the file's folder, and throws BadInput if it cannot be written, or is part of one of the `models`.
void requireWritable(const std::filesystem::path& file, const std::vector<std::filesystem::path>& models);

/// The files that --report and --trace ask for.
class ReportFiles {
 public:
  Flag reportFlag();
  Flag traceFlag();

  bool any() const { return !reports_.empty(); }
  /// Whether one of them draws the graphs.
  bool hasPage() const;
  /// Whether one of them shows the time of each step.
  bool wantsProfile() const { return hasPage() || !trace_.empty(); }

  /// Makes their folders, and throws BadInput now for a file that cannot be written after the work,
  /// or that is one of the `models` which the command reads or writes.
  void prepare(const std::vector<std::filesystem::path>& models) const;
  /// `latency` may be null.
  void write(const report::Document& document, const std::function<std::string()>& json,
             const BenchResult* latency = nullptr) const;
  /// Writes them, then shows the result.
  void deliver(Console& console, const report::Document& document, const std::function<std::string()>& json,
               const BenchResult* latency = nullptr) const;

 private:
  std::vector<std::filesystem::path> reports_;
  std::filesystem::path trace_;
};

}  // namespace onnxfold::tool
