#include "flow/run/inputs.h"

#include <algorithm>

#include "core/base/error.h"
#include "io/data/data_file.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

struct Given {
  std::string label;
  Feed feed;
};

class SampleReader {
 public:
  explicit SampleReader(const Graph& graph) : graph_(graph) {
    for (const Value* input : graph.inputs()) {
      if (input->initializer() == nullptr) required_.push_back(input);
    }
  }

  /// An .npz, or a tensor for the input that `name` or the file itself names.
  void readFile(const fs::path& path, const std::string& name, Feed& feed) const {
    try {
      if (path.extension() == ".npz") {
        auto arrays = readNpz(path);
        require(name.empty() || arrays.size() == 1, "it holds ", arrays.size(),
                " arrays, so it cannot stand for one input");
        for (auto& [key, tensor] : arrays)
          put(name.empty() ? inputFor(key, arrays.size() == 1) : inputFor(name, false), std::move(tensor), feed);
        return;
      }
      const Value& input = name.empty() ? inputFor(path.stem().string(), true) : inputFor(name, false);
      put(input, path.extension() == ".pb" ? readProto(path, input.facts().kind) : readNpy(path), feed);
    } catch (Error& error) {
      error.inFile(path.string());
      throw;
    }
  }

  Feed readTestData(const fs::path& folder) const {
    require(fs::is_directory(folder), "the test data ", quote(folder.string()), " is no folder");
    Feed feed;
    const Operands all(graph_.inputs().begin(), graph_.inputs().end());
    const Operands& inputs = fs::exists(folder / cat("input_", required_.size(), ".pb")) ? all : required_;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const fs::path file = folder / cat("input_", i, ".pb");
      std::string name;
      Datum datum = readProto(file, inputs[i]->facts().kind, &name);
      const Value* named = find(name);
      const bool byName = named != nullptr && named->facts().kind == inputs[i]->facts().kind && !feed.contains(name);
      feed[byName ? name : inputs[i]->name()] = std::move(datum);
    }
    return feed;
  }

  /// A folder is one sample if its files are the inputs, and otherwise holds one sample per entry.
  std::vector<Given> readFolder(const fs::path& folder, bool mayNest) const {
    if (fs::exists(folder / "input_0.pb")) return {{folder.string(), readTestData(folder)}};
    std::vector<fs::path> entries;
    std::error_code failure;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
      const fs::path& path = entry.path();
      const bool isData = path.extension() == ".npy" || path.extension() == ".npz" || path.extension() == ".pb";
      if (!path.filename().string().starts_with('.') && (entry.is_directory() ? mayNest : isData))
        entries.push_back(path);
    }
    require(!entries.empty(), "the folder ", quote(folder.string()), " holds no .npy, .npz or .pb sample");
    std::sort(entries.begin(), entries.end());
    const auto isInput = [&](const fs::path& path) {
      return path.extension() != ".npz" && !fs::is_directory(path) && find(path.stem().string()) != nullptr;
    };
    const bool oneSample = std::all_of(entries.begin(), entries.end(), isInput);
    std::vector<Given> samples;
    for (const fs::path& entry : entries) {
      if (fs::is_directory(entry)) {
        for (Given& inner : readFolder(entry, false)) samples.push_back(std::move(inner));
        continue;
      }
      if (!oneSample || samples.empty()) samples.push_back({(oneSample ? folder : entry).string(), {}});
      readFile(entry, "", samples.back().feed);
    }
    return samples;
  }

  /// Names may hold a '=' too, so the longest prefix that is an input wins.
  std::pair<std::string, fs::path> splitArgument(const std::string& argument) const {
    for (size_t at = argument.rfind('='); at != std::string::npos && at > 0; at = argument.rfind('=', at - 1)) {
      if (find(argument.substr(0, at)) != nullptr) return {argument.substr(0, at), argument.substr(at + 1)};
    }
    const size_t at = argument.find('=');
    std::error_code failure;
    if (at == std::string::npos || fs::exists(argument, failure)) return {"", argument};
    return {argument.substr(0, at), argument.substr(at + 1)};
  }

 private:
  const Value* find(const std::string& name) const {
    const auto found = std::find_if(graph_.inputs().begin(), graph_.inputs().end(),
                                    [&](const Value* input) { return input->name() == name; });
    return found != graph_.inputs().end() ? *found : nullptr;
  }

  const Value& inputFor(const std::string& name, bool orTheOnlyOne) const {
    if (const Value* input = find(name)) return *input;
    if (orTheOnlyOne && required_.size() == 1) return *required_[0];
    Strings names;
    for (const Value* input : required_) names.push_back(input->name());
    const std::string suggestion = didYouMean(name, names);
    badInput("the model has no input ", quote(name),
             suggestion.empty() ? cat("; its inputs are ", join(names, ", ")) : suggestion);
  }

  static void put(const Value& input, Datum datum, Feed& feed) {
    if (input.facts().isTensor() && contradict(input.facts(), Facts::of(datum))) {
      badInput("input ", quote(input.name()), " must be ", describe(input.facts()), ", not ",
               describe(Facts::of(datum)));
    }
    feed[input.name()] = std::move(datum);
  }

  const Graph& graph_;
  Operands required_;
};

}  // namespace

std::vector<Sample> makeSamples(const Model& model, const InputOptions& options) {
  const SampleReader reader(*model.graph);
  std::vector<Given> samples;
  Given shared;
  if (!options.testData.empty()) samples.push_back({options.testData.string(), reader.readTestData(options.testData)});
  for (const std::string& argument : options.files) {
    const auto [name, path] = reader.splitArgument(argument);
    std::error_code failure;
    if (name.empty() && fs::is_directory(path, failure)) {
      for (Given& sample : reader.readFolder(path, true)) samples.push_back(std::move(sample));
      continue;
    }
    Feed feed;
    reader.readFile(path, name, feed);
    // A second value for an input starts another sample.
    if (!feed.empty() && shared.feed.contains(feed.begin()->first)) samples.push_back(shared);
    for (auto& [input, datum] : feed) shared.feed[input] = std::move(datum);
    shared.label = path.string();
  }
  const bool onlyFolders = std::any_of(samples.begin(), samples.end(), [&](const Given& sample) {
    return !shared.feed.empty() && !sample.feed.contains(shared.feed.begin()->first);
  });
  if (samples.empty() || (!shared.feed.empty() && !onlyFolders)) samples.push_back(shared);
  std::vector<Sample> complete;
  for (Given& given : samples) {
    given.feed.insert(shared.feed.begin(), shared.feed.end());
    complete.push_back(generateSample(model, options, 0, std::move(given.feed)));
    if (!given.label.empty()) complete.back().label = printable(given.label);
  }
  return complete;
}

}  // namespace onnxfold
