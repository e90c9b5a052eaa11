#include "tool/driver/run/inputs.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/tensor/transform.h"
#include "io/data/data_file.h"
#include "io/data/image_file.h"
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

/// The shape of one sample, if the tensor is too large for the input but is a stack of samples for it.
std::optional<Shape> stackedShape(const Value& input, const Datum& datum) {
  const auto fits = [&](const Shape& shape) {
    return !contradict(input.facts(), Facts::tensor(input.type(), Dims(shape.begin(), shape.end())));
  };
  if (!datum.isTensor() || !input.facts().isTensor() || datum.tensor.rank() == 0 || datum.tensor.size() == 0 ||
      !isRealType(datum.tensor.type()) || bitWidth(datum.tensor.type()) < 8 || fits(datum.tensor.shape()))
    return std::nullopt;
  Shape shape = datum.tensor.shape();
  if (Shape item(shape.begin() + 1, shape.end()); fits(item)) return item;
  const int64_t rows = shape[0];
  shape[0] = input.rank() > 0 ? input.facts().dim(0)->constant().value_or(0) : 0;
  // A list that is too long is no stack.
  return shape.size() > 1 && shape[0] > 0 && rows % shape[0] == 0 && fits(shape) ? std::optional(shape) : std::nullopt;
}

/// It shares the stack's bytes, of which only its own part is ever read.
Tensor sampleOf(const Tensor& stack, int64_t index, const Shape& shape) {
  return sliced(stack.reshaped({stack.size() / elementCount(shape), elementCount(shape)}), 0, index, 1).reshaped(shape);
}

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

Datum fitted(const Value& input, Datum datum) {
  const bool isOfOtherType = datum.isTensor() && datum.tensor.type() != input.type();
  if (isOfOtherType && isRealType(datum.tensor.type()) && isRealType(input.type()) &&
      !contradict(input.facts(), Facts::tensor(input.type(), Facts::of(datum).shape)))
    datum = converted(datum.tensor, input);
  if (input.facts().isTensor() && contradict(input.facts(), Facts::of(datum)))
    badInput("input ", quote(input.name()), " must be ", describe(input.facts()), ", not ", describe(Facts::of(datum)));
  return datum;
}

/// Reads now, to find faults early, but then keeps only the way to read again. A stack stays as it is, and so does
/// a large batch that `isMapped`.
void put(const Value& input, const std::function<Datum()>& read, Feed& feed, bool isMapped = false) {
  constexpr size_t kLargeBatch = 16 << 20;
  Datum& datum = feed[input.name()] = read();
  if (stackedShape(input, datum)) return;
  const bool staysMapped = isMapped && datum.tensor.type() == input.type() && datum.tensor.byteSize() > kLargeBatch;
  datum = fitted(input, std::move(datum));
  if (staysMapped || !datum.isTensor() || datum.tensor.type() == ElementType::String) return;
  datum = Tensor::lazy(datum.tensor.type(), datum.tensor.shape(), {},
                       [&input, read](std::span<const Tensor>, std::span<std::byte> out) {
                         const Tensor again = fitted(input, read()).tensor.materialized();
                         require(again.byteSize() == out.size(), "the sample for ", quote(input.name()),
                                 " has changed while it was read");
                         std::ranges::copy(again.bytes(), out.begin());
                       });
}

class SampleReader {
 public:
  SampleReader(const Graph& graph, const InputOptions& options) : graph_(graph), options_(options) {
    for (const Value* input : graph.inputs()) {
      if (input->initializer() == nullptr) required_.push_back(input);
    }
  }

  /// An .npz, or a tensor for the input that `name` or the file itself names.
  void readFile(const fs::path& path, const std::string& name, Given& sample) const {
    try {
      std::error_code failure;
      require(!name.empty() || path.has_extension() || fs::exists(path, failure), "there is no such file or folder");
      if (path.extension() == ".npz") return readArchive(path, name, sample);
      const Value& input = !name.empty()       ? inputFor(name, false)
                           : isImageFile(path) ? imageInput()
                                               : inputFor(path.stem().string(), true);
      if (isImageFile(path)) {
        const auto shape = options_.shapes.find(input.name());
        sample.feed[input.name()] =
            imageFor(input, shape != options_.shapes.end() ? &shape->second : nullptr, path, options_.images);
        return;
      }
      const ValueKind kind = input.facts().kind;
      const bool isProto = path.extension() == ".pb";
      put(input, [=] { return isProto ? readProto(path, kind) : readNpy(path); }, sample.feed, !isProto);
    } catch (Error& error) {
      error.inFile(path.string());
      throw;
    }
  }

  void readTensors(const std::map<std::string, Tensor>& tensors, Given& sample) const {
    for (const auto& [name, tensor] : tensors) sample.feed[name] = fitted(inputFor(name, false), tensor);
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
      const Value& input = byName ? *named : *inputs[i];
      feed[input.name()] = namingFile(file, [&] { return fitted(input, std::move(datum)); });
    }
    return feed;
  }

  /// A folder is one sample if its files are the inputs, and otherwise holds one sample per entry.
  std::vector<Given> readFolder(const fs::path& folder, const std::string& name, bool mayNest) const {
    if (fs::exists(folder / "input_0.pb")) return {{folder.string(), readTestData(folder)}};
    std::vector<fs::path> entries;
    std::error_code failure;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
      const fs::path& path = entry.path();
      const bool isData =
          path.extension() == ".npy" || path.extension() == ".npz" || path.extension() == ".pb" || isImageFile(path);
      if (!path.filename().string().starts_with('.') && (entry.is_directory() ? mayNest : isData))
        entries.push_back(path);
    }
    require(!entries.empty(), "the folder ", quote(folder.string()), " holds no .npy, .npz, .pb, JPEG or PNG sample");
    // Beside arrays, pictures are only what those were made of.
    if (std::ranges::any_of(entries,
                            [](const fs::path& path) { return !isImageFile(path) && !fs::is_directory(path); }))
      std::erase_if(entries, isImageFile);
    std::sort(entries.begin(), entries.end());
    const auto isInput = [&](const fs::path& path) {
      return path.extension() != ".npz" && !fs::is_directory(path) && find(path.stem().string()) != nullptr;
    };
    const bool oneSample = name.empty() && std::all_of(entries.begin(), entries.end(), isInput);
    std::vector<Given> samples;
    for (const fs::path& entry : entries) {
      if (fs::is_directory(entry)) {
        for (Given& inner : readFolder(entry, name, false)) samples.push_back(std::move(inner));
        continue;
      }
      if (!oneSample || samples.empty()) samples.push_back({(oneSample ? folder : entry).string(), {}});
      readFile(entry, name, samples.back());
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
      return put(input, std::bind_front(readNpz, path, keys.size() == 1 ? keys[0] : name), sample.feed);
    }
    if (std::none_of(keys.begin(), keys.end(), [&](const std::string& key) { return find(key) != nullptr; })) {
      const Value& input = inputFor(keys[0], keys.size() == 1);
      return put(input, std::bind_front(readNpz, path, keys[0]), sample.feed);
    }
    for (const std::string& key : keys) {
      if (const Value* input = find(key)) {
        put(*input, std::bind_front(readNpz, path, key), sample.feed);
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

  const Value& imageInput() const {
    Operands images = required_;
    if (images.size() > 1) std::erase_if(images, [](const Value* input) { return input->rank() != 4; });
    require(images.size() == 1, "say which input takes the pictures, as --input NAME=PATH");
    return *images[0];
  }

  const Graph& graph_;
  const InputOptions& options_;
  Operands required_;
};

/// The generator with what it refers to.
struct Completer {
  Completer(const Model& model, InputOptions given) : options(std::move(given)), generator(model, options) {}

  InputOptions options;
  SampleGenerator generator;
};

/// A folder for one input completes the samples of a folder for another, in the order of the files' names.
void addFolder(std::vector<Given> more, bool isNamed, std::vector<Given>& samples) {
  const bool completes = isNamed && !samples.empty() && std::ranges::none_of(samples, [&](const Given& sample) {
                           return sample.feed.contains(more[0].feed.begin()->first);
                         });
  if (!completes) {
    std::ranges::move(more, std::back_inserter(samples));
    return;
  }
  require(more.size() == samples.size(), "input ", quote(more[0].feed.begin()->first), " is given ", more.size(),
          " samples, but another one ", samples.size());
  for (size_t i = 0; i < more.size(); ++i) samples[i].feed.merge(more[i].feed);
}

/// One sample, or one for each entry of the stacks in it.
void addSamples(const Given& given, const std::shared_ptr<const Completer>& completer, Samples& samples) {
  std::vector<std::pair<const Value*, Shape>> stacks;
  int64_t count = 1;
  for (const Value* input : completer->generator.model().graph->inputs()) {
    const auto datum = given.feed.find(input->name());
    const std::optional<Shape> shape = datum != given.feed.end() ? stackedShape(*input, datum->second) : std::nullopt;
    if (!shape) continue;
    const int64_t own = datum->second.tensor.size() / elementCount(*shape);
    require(stacks.empty() || own == count, "input ", quote(input->name()), " is given ", own,
            " samples, but another one ", count);
    count = own;
    stacks.emplace_back(input, *shape);
  }
  for (int64_t i = 0; i < count; ++i) {
    samples.emplace_back([=] {
      Feed feed = given.feed;
      for (const auto& [input, shape] : stacks)
        feed[input->name()] = fitted(*input, sampleOf(feed[input->name()].tensor, i, shape));
      for (auto& [name, datum] : feed) {
        if (datum.isTensor() && datum.tensor.isLazy()) datum.tensor = datum.tensor.materialized();
      }
      Sample sample = completer->generator.generate({}, std::move(feed));
      for (const auto& [name, datum] : sample.feed) {
        if (!given.feed.contains(name)) sample.filledIn.push_back(name);
      }
      if (!given.label.empty()) sample.label = printable(given.label) + (count > 1 ? cat('[', i, ']') : "");
      return sample;
    });
  }
}

}  // namespace

Samples makeSamples(const Model& model, const InputOptions& options) {
  const SampleReader reader(*model.graph, options);
  std::vector<Given> samples;
  Given shared;
  reader.readTensors(options.tensors, shared);
  if (!options.testData.empty()) samples.push_back({options.testData.string(), reader.readTestData(options.testData)});
  for (const std::string& argument : options.files) {
    const auto [name, path] = reader.splitArgument(argument);
    std::error_code failure;
    if (fs::is_directory(path, failure)) {
      addFolder(reader.readFolder(path, name, true), !name.empty(), samples);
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
  const auto completer = std::make_shared<const Completer>(model, options);
  Samples complete;
  for (Given& given : samples) {
    given.feed.insert(shared.feed.begin(), shared.feed.end());
    given.strays.insert(given.strays.end(), shared.strays.begin(), shared.strays.end());
    reader.requireNoMisspelling(given);
    addSamples(given, completer, complete);
  }
  return complete;
}

Samples splitBatch(const Model& model, const std::function<Sample()>& sample) {
  const Sample whole = sample();
  int64_t rows = 0;
  for (const Value* input : model.graph->inputs()) {
    const auto given = whole.feed.find(input->name());
    if (given == whole.feed.end() || input->facts().staticShape()) continue;
    const Tensor& tensor = given->second.tensor;
    if (!tensor || !(input->rank() > 0) || input->facts().dim(0)->isConstant() || !isRealType(tensor.type()) ||
        bitWidth(tensor.type()) < 8 || (rows > 0 && tensor.dim(0) != rows))
      return {sample};
    rows = tensor.dim(0);
  }
  Samples samples;
  for (int64_t row = 0; row < rows; ++row) {
    samples.emplace_back([&model, whole, row] {
      Sample one = whole;
      one.label += cat('[', row, ']');
      for (const Value* input : model.graph->inputs()) {
        if (one.feed.contains(input->name()) && !input->facts().staticShape())
          one.feed[input->name()] = sliced(one.feed[input->name()].tensor, 0, row, 1).materialized();
      }
      return one;
    });
  }
  return rows > 1 ? samples : Samples{sample};
}

}  // namespace onnxfold
