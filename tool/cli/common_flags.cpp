#include "tool/cli/common_flags.h"

#include <cmath>

#include "core/base/error.h"
#include "passes/registry.h"

namespace onnxfold::tool {
namespace {

Flag toleranceFlag(std::string name, std::string help, VerifyOptions& options,
                   std::optional<double> Tolerance::* field) {
  auto set = [&options, field](const std::string& text) {
    const auto [output, value] = splitNamed(text);
    (output.empty() ? options.tolerance : options.toleranceByOutput[output]).*field = parseAmount(value);
  };
  return {std::move(name), "[OUTPUT:]X", std::move(help), set, Flag::kRepeatable};
}

Flag channelsFlag(std::string name, std::string help, std::vector<double>& numbers, bool divides) {
  auto set = [&numbers, divides](const std::string& text) {
    numbers.clear();
    for (const std::string& item : parseList(text)) {
      const double number = numbers.emplace_back(parseReal(item));
      require(std::isfinite(number) && (!divides || number > 0), quote(item),
              divides ? " is not above 0" : " is not finite");
    }
    require(!numbers.empty(), "it needs one number, or one for each channel");
  };
  return {std::move(name), "X[,X,X]", std::move(help), set};
}

}  // namespace

Flag minCosineFlag(std::function<void(double)> set, std::string help) {
  return {"--min-cosine", "X", std::move(help), [set = std::move(set)](const std::string& text) {
            const double cosine = parseAmount(text);
            require(cosine <= 1, quote(text), " does not lie between 0 and 1");
            set(cosine);
          }};
}

Flag shapeFlag(std::string name, std::string help, std::map<std::string, Shape>& shapes) {
  auto set = [&shapes](const std::string& text) {
    const auto [input, shape] = splitNamed(text);
    shapes[input] = parseShape(shape);
  };
  return {std::move(name), "NAME:SHAPE", std::move(help), set, Flag::kRepeatable};
}

FlagGroup inputFlags(InputOptions& options) {
  auto addFile = [&options](const std::string& text) { options.files.push_back(text); };
  auto setRange = [&options](const std::string& text) {
    const auto [input, range] = splitNamed(text);
    const auto [low, high] = splitRange(range);
    const auto& bounds = options.ranges[input] = {parseReal(low), parseReal(high)};
    require(bounds.first <= bounds.second, "the range ", quote(range), " ends below its start");
  };
  return {
      "Inputs to run with",
      {shapeFlag("--test-shape", "dimensions to run with, such as image:1,3,224,224; the model stays dynamic",
                 options.shapes),
       {"--input", "NAME=FILE",
        "a real input from .npy, .pb, JPEG or PNG; FILE.npz gives several by name, DIR a folder of samples", addFile,
        Flag::kRepeatable},
       enumFlag("--image-fit", {"stretch", "crop", "pad"}, "how a picture gets the input's size (default stretch)",
                options.images.fit),
       channelsFlag("--image-mean", "subtract this from a picture's channels", options.images.mean, false),
       channelsFlag("--image-std", "then divide them by this", options.images.deviation, true),
       {"--image-white", "X", "the number for a white pixel before that (default 1)",
        [&options](const std::string& text) { options.images.white = parseAmount(text); }},
       switchFlag("--image-bgr", "give the channels as blue, green, red", options.images.isBgr),
       {"--input-range", "NAME:LOW..HIGH", "bounds for a generated input", setRange, Flag::kRepeatable},
       pathFlag("--test-data", "DIR", "an ONNX test data set: input_0.pb, ...", options.testData),
       integerFlag("--seed", "seeds generated inputs and random operators (default 0)", options.seed, 0, INT64_MAX)}};
}

FlagGroup inputFlagsWithDim(InputOptions& options) {
  auto setSize = [&options](const std::string& text) {
    const auto [name, size] = splitNamed(text);
    require(!name.empty(), quote(text), " is not of the form batch=1");
    options.dimensions[name] = parseInteger(size, 0);
  };
  FlagGroup group = inputFlags(options);
  group.flags.insert(group.flags.begin() + 1,
                     {"--dim", "NAME=SIZE", "the size of a named dimension to run with", setSize, Flag::kRepeatable});
  return group;
}

FlagGroup runtimeFlags(RuntimeOptions& options) {
  return {
      "Runtime",
      {enumFlag("--backend", {"cpu", "opencl", "reference", "onnxruntime"},
                "what runs the model (default cpu); onnxruntime loads your own copy of that library", options.backend),
       integerFlag("--device", "the OpenCL device, as 'onnxfold devices' counts (default: the first GPU)",
                   options.device, 0),
       integerFlag("--threads", "CPU threads (default: the cores that the process may use)", options.threads, 1, 1024),
       {"--isa", "NAME", "use no wider instruction set than this, such as avx2",
        [&options](const std::string& text) { options.isa = text; }},
       switchFlag("--no-fallback", "with opencl, fail where a node would run on the CPU", options.allowFallback,
                  false)}};
}

std::vector<Flag> toleranceFlags(VerifyOptions& options) {
  return {
      toleranceFlag("--rtol", "relative tolerance, for all outputs or one (default: by element type)", options,
                    &Tolerance::rtol),
      toleranceFlag("--atol", "absolute tolerance, for all outputs or one (default: by each channel's scale and noise)",
                    options, &Tolerance::atol)};
}

Flag generateFlag(VerifyOptions& options) {
  return integerFlag("--generate",
                     "with a KV cache: decode this many greedy tokens with both models, and compare them (default 3)",
                     options.generatedTokens, 0, 100'000);
}

Flag strictInterfaceFlag(VerifyOptions& options) {
  return switchFlag("--strict-interface", "fail on a pinned or cut copy, instead of comparing the part that is left",
                    options.keepsInterface);
}

FlagGroup timingFlags(BenchOptions& options) {
  return {"Timing",
          {integerFlag("--runs", "timed runs of each model (default: until the figure is steady)", options.runs, 1,
                       10'000'000),
           integerFlag("--warmup", "untimed runs before them (default: 0.1 s of them)", options.warmup, 0),
           {"--max-time", "SECONDS",
            "how long to wait for a steady figure on each runtime (default 10; 60 for an undecided gate)",
            [&options](const std::string& text) { options.maxSeconds = parseAmount(text); }},
           switchFlag("--no-onnxruntime", "do not also measure on ONNX Runtime where it is found",
                      options.alsoOnnxRuntime, false)}};
}

Flag targetFlag(Target& target, std::string help) {
  Strings names;
  for (const Target& each : Target::builtIn()) {
    names.push_back(each.name);
    help += cat("; ", each.name, names.size() == 1 ? " (the default) " : " ", each.description);
  }
  return {"--target", "NAME|FILE", std::move(help), [&target](const std::string& given) { target = findTarget(given); },
          0,          names};
}

Flag slowdownFlag(std::optional<double>& percent, std::string help) {
  return {"--max-slowdown", "PERCENT", std::move(help),
          [&percent](const std::string& text) { percent = parsePercent(text); }};
}

}  // namespace onnxfold::tool
