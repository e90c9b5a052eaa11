#include "tool/cli/report_files.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/file.h"
#include "io/onnx/model_file.h"
#include "io/onnx/overwrite_guard.h"
#include "tool/driver/check/check.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

std::string render(const std::filesystem::path& file, const report::Document& document,
                   const std::function<std::string()>& json) {
  if (file.extension() == ".html") return report::renderHtml(document);
  if (file.extension() == ".md") return report::renderMarkdown(document);
  return file.extension() == ".xml" ? report::renderJUnit(document) : json();
}

/// `path` is a model or a folder of them. One that does not load is the command's own business to report.
void addFiles(const std::filesystem::path& path, bool withData, std::vector<ModelFiles>& files) {
  files.push_back({path});
  if (!withData) return;
  std::error_code ignored;
  for (const std::filesystem::path& model :
       std::filesystem::is_directory(path, ignored) ? modelsUnder(path) : std::set{path}) {
    try {
      files.push_back({model, loadModel(model).dataFiles});
    } catch (const Error&) {
      continue;
    }
  }
}

}  // namespace

void requireWritable(const std::filesystem::path& file, const std::vector<std::filesystem::path>& models) {
  std::error_code ignored;
  std::vector<ModelFiles> inUse;
  for (const std::filesystem::path& model : models) {
    // A file that is not there holds no weights, so no model need be loaded for it.
    if (!model.empty()) addFiles(model, std::filesystem::exists(file, ignored), inUse);
  }
  requireSafeToWrite(file, FileContents::Other, inUse);
  std::filesystem::create_directories(file.parent_path(), ignored);
  require(!std::filesystem::is_directory(file, ignored), printable(file.string()), ": it is a folder");
  const AtomicFile neverCommitted(file);
}

Flag ReportFiles::reportFlag() {
  auto add = [this](const std::string& text) {
    const std::filesystem::path extension = reports_.emplace_back(text).extension();
    require(extension == ".html" || extension == ".md" || extension == ".json" || extension == ".xml", quote(text),
            " must end in .html, .md, .json or .xml");
  };
  return {"--report", "FILE", "write a report: .html, .md, .json or .xml (JUnit)", add,
          Flag::kRepeatable | Flag::kPath};
}

Flag ReportFiles::traceFlag() {
  auto set = [this](const std::string& text) {
    trace_ = text;
    require(trace_.extension() == ".json", quote(text), " must end in .json");
  };
  return {"--trace", "FILE.json", "write the time of each step as a trace for Perfetto", set, Flag::kPath};
}

bool ReportFiles::hasPage() const {
  return std::ranges::any_of(reports_, [](const std::filesystem::path& file) { return file.extension() == ".html"; });
}

void ReportFiles::prepare(const std::vector<std::filesystem::path>& models) const {
  for (const std::filesystem::path& file : reports_) requireWritable(file, models);
  if (!trace_.empty()) requireWritable(trace_, models);
}

void ReportFiles::write(const report::Document& document, const std::function<std::string()>& json,
                        const BenchResult* latency) const {
  for (const std::filesystem::path& file : reports_) writeFile(file, render(file, document, json));
  if (latency && !trace_.empty()) writeFile(trace_, report::traceJson(*latency));
}

void ReportFiles::deliver(Console& console, const report::Document& document, const std::function<std::string()>& json,
                          const BenchResult* latency) const {
  write(document, json, latency);
  console.show(document, json);
}

}  // namespace onnxfold::tool
