#include "tool/driver/run/inputs.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "io/data/data_file.h"
#include "io/naming_file.h"
#include "runtime/reference/numerics.h"
#include "tool/driver/run/generate.h"
#include "tool/driver/run/input_domain.h"
#include "tool/driver/run/lowercase.h"
#include "tool/driver/run/scan_elements.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// An array of an .npz that is named like no input.
struct Stray {
  fs::path file;
  std::string key;
};

struct Given {
  std::string label;
  Feed feed;
  std::vector<Stray> strays;
};

/// The same numbers in an input's type. NumPy computes in float64 unless told, so those may round to a float.
Tensor converted(const Tensor& given, const Value& input) {
  const Tensor result = reference::castTo(given, input.type(), /*saturate=*/false);
  const bool mayRound = given.type() == ElementType::Double && input.type() == ElementType::Float;
  const std::vector<double> before = given.toDoubles(), after = result.toDoubles();
  // A double cannot tell the largest integers apart.
  const Ints exact = isInteger(given.type()) ? given.toInts() : Ints(),
             restored = exact.empty() ? Ints() : reference::castTo(result, given.type()).toInts();
  for (size_t i = 0; i < before.size(); ++i) {
    const bool isSame = before[i] == after[i] || (std::isnan(before[i]) && std::isnan(after[i]));
    if ((isSame && (exact.empty() || exact[i] == restored[i])) || (mayRound && std::isfinite(after[i]))) continue;
    badInput("input ", quote(input.name()), " must be ", describe(input.facts()), ", not ", describe(given),
             ", whose element ", i, " is no ", typeName(input.type()), " value");
  }
  return result;
}

class SampleReader {
 public:
  explicit SampleReader(const Graph& graph) : graph_(graph) {
    for (const Value* input : graph.inputs()) {
      if (input->initializer() == nullptr) required_.push_back(input);
    }
  }

  /// An .npz, or a tensor for the input that `name` or the file itself names.
  void readFile(const fs::path& path, const std::string& name, Given& sample) const {
    try {
      if (path.extension() == ".npz") return readArchive(path, name, sample);
      const Value& input = name.empty() ? inputFor(path.stem().string(), true) : inputFor(name, false);
      put(input, path.extension() == ".pb" ? readProto(path, input.facts().kind) : readNpy(path), sample.feed);
    } catch (Error& error) {
      error.inFile(path.string());
      throw;
    }
  }

  void readTensors(const std::map<std::string, Tensor>& tensors, Given& sample) const {
    for (const auto& [name, tensor] : tensors) put(inputFor(name, false), tensor, sample.feed);
    if (!tensors.empty()) sample.label = "the given tensors";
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
      namingFile(file, [&] { put(byName ? *named : *inputs[i], std::move(datum), feed); });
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
      readFile(entry, "", samples.back());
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

  /// Other arrays may lie beside the inputs, such as labels, unless one could be meant for an input that has no value.
  void requireNoMisspelling(const Given& sample) const {
    if (sample.strays.empty()) return;
    Strings open;
    for (const Value* input : graph_.inputs()) {
      if (!sample.feed.contains(input->name())) open.push_back(input->name());
    }
    for (const Stray& stray : sample.strays) {
      // "mask" may well be meant for "attention_mask".
      const auto longer = std::ranges::find_if(
          open, [&](const std::string& name) { return stray.key.size() > 2 && mentions(name, lowercase(stray.key)); });
      const std::string suggestion = longer != open.end() ? didYouMean(*longer, open) : didYouMean(stray.key, open);
      if (!suggestion.empty())
        badInput(printable(stray.file.string()), ": the model has no input ", quote(stray.key), suggestion);
    }
  }

 private:
  void readArchive(const fs::path& path, const std::string& name, Given& sample) const {
    const Strings keys = readNpzKeys(path);
    require(!keys.empty(), "it holds no array");
    if (!name.empty()) {
      const Value& input = inputFor(name, false);
      require(keys.size() == 1 || std::count(keys.begin(), keys.end(), name) > 0, "it holds ", keys.size(),
              " arrays, and none is named ", quote(name));
      return put(input, readNpz(path, keys.size() == 1 ? keys[0] : name), sample.feed);
    }
    if (std::none_of(keys.begin(), keys.end(), [&](const std::string& key) { return find(key) != nullptr; })) {
      const Value& input = inputFor(keys[0], keys.size() == 1);
      return put(input, readNpz(path, keys[0]), sample.feed);
    }
    for (const std::string& key : keys) {
      if (const Value* input = find(key)) {
        put(*input, readNpz(path, key), sample.feed);
      } else {
        sample.strays.push_back({path, key});
      }
    }
  }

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
    const bool isOfOtherType = datum.isTensor() && datum.tensor.type() != input.type();
    if (isOfOtherType && isRealType(datum.tensor.type()) && isRealType(input.type()) &&
        !contradict(input.facts(), Facts::tensor(input.type(), Facts::of(datum).shape)))
      datum = converted(datum.tensor, input);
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
  reader.readTensors(options.tensors, shared);
  if (!options.testData.empty()) samples.push_back({options.testData.string(), reader.readTestData(options.testData)});
  for (const std::string& argument : options.files) {
    const auto [name, path] = reader.splitArgument(argument);
    std::error_code failure;
    if (name.empty() && fs::is_directory(path, failure)) {
      for (Given& sample : reader.readFolder(path, true)) samples.push_back(std::move(sample));
      continue;
    }
    Given file;
    reader.readFile(path, name, file);
    // A second value for an input starts another sample.
    if (shared.feed.contains(file.feed.begin()->first)) samples.push_back(shared);
    for (auto& [input, datum] : file.feed) shared.feed[input] = std::move(datum);
    shared.strays.insert(shared.strays.end(), file.strays.begin(), file.strays.end());
    shared.label = path.string();
  }
  const bool onlyFolders = std::any_of(samples.begin(), samples.end(), [&](const Given& sample) {
    return !shared.feed.empty() && !sample.feed.contains(shared.feed.begin()->first);
  });
  if (samples.empty() || (!shared.feed.empty() && !onlyFolders)) samples.push_back(shared);
  const SampleGenerator generator(model, options);
  std::vector<Sample> complete;
  for (Given& given : samples) {
    given.feed.insert(shared.feed.begin(), shared.feed.end());
    given.strays.insert(given.strays.end(), shared.strays.begin(), shared.strays.end());
    reader.requireNoMisspelling(given);
    complete.push_back(generator.generate({}, std::move(given.feed)));
    if (!given.label.empty()) complete.back().label = printable(given.label);
  }
  return complete;
}

}  // namespace onnxfold
