#include "tool/driver/report/json.h"

#include <array>
#include <nlohmann/json.hpp>

#include "version.h"

namespace onnxfold::report {
namespace {

using Json = nlohmann::ordered_json;

/// Builds an object key by key, which compiles several times faster than nested initializer lists.
class Object {
 public:
  template <class T>
  Object& operator()(const char* key, const T& value) {
    json_[key] = value;
    return *this;
  }
  template <class T>
  Object& operator()(const char* key, const std::optional<T>& value) {
    return value ? (*this)(key, *value) : (*this)(key, nullptr);
  }
  /// Adds the keys of another object.
  Object& with(const Json& other) {
    json_.update(other);
    return *this;
  }
  Json done() { return std::move(json_); }
  std::string print() {
    json_["version"] = kVersion;
    return json_.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
  }

 private:
  Json json_ = Json::object();
};

template <class Item, class Convert>
Json each(const std::vector<Item>& items, const Convert& convert) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

template <class Enum, size_t kCount>
const char* word(Enum value, const std::array<const char*, kCount>& words) {
  return words.at(static_cast<size_t>(value));
}

const char* word(CheckStatus status) { return word(status, std::array{"skipped", "passed", "unsupported", "failed"}); }

Json counts(const ModelCounts& model) {
  Object json;
  json("nodes", model.nodes)("bytes", model.bytes)("ops", model.ops);
  return (model.flops ? json("flops", *model.flops) : json).done();
}

Json measuredChoices(const MeasuredChoices& measured) {
  const auto choice = [](const MeasuredChoice& one) {
    return Object()("pass", one.pass)("on_ms", one.onMs)("off_ms", one.offMs)("on", one.isOn)("changed", one.isChanged)
        .done();
  };
  Object json;
  json("backend", measured.backend)("threads", measured.threads)("sample", measured.sample);
  return json("choices", each(measured.choices, choice))("untimed", measured.untimed).done();
}

Json difference(const TensorDifference& output) {
  return Object()("name", output.name)("matches", output.matches)("max_abs_error", output.maxAbsError)(
             "max_rel_error", output.maxRelError)("noise", output.noise)("note", output.note)
      .done();
}

Json outputAccuracy(const OutputAccuracy& output) {
  Object json;
  json("name", output.name)("cosine", output.cosine)("sqnr_db", output.sqnr)("top1_agreement", output.agreement);
  return json("kl_divergence", output.klDivergence)("matched_boxes", output.matchedBoxes)("is_cache", output.isCache)
      .done();
}

Json layerAccuracy(const LayerAccuracy& layer) {
  Object json;
  json("tensor", layer.tensor)("node", layer.node)("op", layer.op);
  return json("loss", layer.loss)("sqnr_db", layer.sqnr)("own_sqnr_db", layer.ownSqnr).done();
}

Json accuracy(const Accuracy& measured) {
  Object json;
  json("cosine", measured.cosine())("min_cosine", measured.minCosine)("samples", measured.samples);
  json("generated_samples", measured.isOnGeneratedSamples)("outputs", each(measured.outputs, outputAccuracy));
  return json("layers", each(measured.layers, layerAccuracy)).done();
}

Json quantization(const QuantizeResult& result) {
  const auto layer = [](const LayerPrecision& one) {
    return Object()("node", one.node)("op", one.op)("precision", one.precision)("weights", one.weights).done();
  };
  const auto mix = [](const TriedMix& one) {
    return Object()("lowered", one.loweredLayers)("cosine", one.cosine)("latency", one.latency)("chosen", one.isChosen)
        .done();
  };
  Object json;
  json("precision", result.precision)("calibration_samples", result.calibrationSamples);
  json("layers", each(result.layers, layer))("mixes", each(result.mixes, mix));
  if (!result.timedOn.empty())
    json("timed_on", result.timedOn)("threads", result.threads)("original_ms", result.originalMs);
  return json.done();
}

Json verification(const VerifyResult& result) {
  Object json;
  json("status", word(result.status, std::array{"passed", "failed", "skipped", "unsupported"}))("reason",
                                                                                                result.reason);
  json("outputs", each(result.outputs, difference))("first_divergence", nullptr);
  if (const std::optional<Divergence>& first = result.firstDivergence) {
    json("first_divergence",
         Object()("tensor", first->tensor)("node", first->node)("op", first->op)("detail", first->detail).done());
  }
  json("interface_changes", result.interfaceChanges)("samples", result.samples);
  json("inner_tensors_compared", result.innerTensorsCompared)("bypassed_operators", result.bypassedOperators);
  json("inner_tensors_differing", result.innerTensorsDiffering)("caveats", result.caveats)("generation", nullptr);
  if (const std::optional<Generation>& tokens = result.generation)
    json("generation",
         Object()("tokens_agree", tokens->agrees())("first", tokens->first)("second", tokens->second).done());
  if (result.accuracy) json("accuracy", accuracy(*result.accuracy));
  return json("notes", result.notes)("backend", result.backend)("device", result.device)("ms", result.ms).done();
}

Json passCount(const PassCount& pass) {
  return Object()("name", pass.name)("rewrites", pass.rewrites)("ms", pass.ms).done();
}

Json nodeRecord(const NodeRecord& node) {
  return Object()("op", node.op)("name", node.name)("inputs", node.inputs)("outputs", node.outputs).done();
}

Json rewriteRecord(const RewriteRecord& rewrite) {
  Object json;
  json("pass", rewrite.pass)("rule", rewrite.rule)("key", rewrite.key);
  return json("removed", each(rewrite.removed, nodeRecord))("added", each(rewrite.added, nodeRecord))("details",
                                                                                                      rewrite.details)
      .done();
}

Json nearMiss(const NearMiss& miss) {
  return Object()("pass", miss.pass)("rule", miss.rule)("op", miss.op)("node", miss.node)("reason", miss.reason).done();
}

Json rejected(const RejectedRewrite& rewrite) {
  return Object()("pass", rewrite.pass)("rule", rewrite.rule)("key", rewrite.key)("reason", rewrite.reason).done();
}

Json fallback(const Fallback& node) { return Object()("node", node.node)("op", node.op)("reason", node.reason).done(); }

Json step(const StepProfile& profile) {
  Object json;
  json("node", profile.node)("ops", profile.ops)("kernel", profile.kernel)("backend", profile.backend);
  return json("ms", profile.ms)("flops", profile.flops)("bytes", profile.bytes).done();
}

Json outputCheck(const OutputCheck& check) {
  Object json;
  json("status", word(check.status, std::array{"passed", "failed", "skipped"}))("witness", check.reference);
  return json("detail", check.detail)("max_rel_error", check.maxRelError).done();
}

Json timing(const ModelTiming& model) {
  Object json;
  json("path", model.path)("median_ms", model.medianMs)("p90_ms", model.p90Ms)("min_ms", model.minMs);
  json("prepare_ms", model.prepareMs)("peak_bytes", model.peakBytes)("runs", model.runsMs.size());
  json("fallbacks", each(model.fallbacks, fallback))("output_check", outputCheck(model.outputs));
  if (model.tokenMs) json("token_ms", *model.tokenMs);
  if (!model.steps.empty()) json("profile", each(model.steps, step));
  return json.done();
}

Json speedup(const Speedup& figure) {
  Object json;
  json("ratio", figure.ratio)("low", nullptr)("high", nullptr);
  if (figure.interval) json("low", figure.interval->low)("high", figure.interval->high);
  return json("verdict", word(figure.verdict, std::array{"faster", "slower", "no measurable change", "too few runs"}))
      .done();
}

Json measurement(const Measurement& result) {
  Object json;
  json("backend", result.backend)("device", result.device)("threads", result.threads);
  json("models", each(result.models, timing))("steady", result.steady);
  if (result.speedup) json("speedup", speedup(*result.speedup));
  if (result.peakGflops > 0) json("peak_gflops", result.peakGflops);
  if (result.peakGigabytesPerSecond > 0) json("peak_gb_per_s", result.peakGigabytesPerSecond);
  return json.done();
}

Json latencyJson(const BenchResult& result) {
  Object json;
  json.with(measurement(result.measurements.front()))("cpu", result.cpu)("inputs", result.sample)("notes",
                                                                                                  result.notes);
  if (result.measurements.size() > 1) json("onnxruntime", measurement(result.measurements.back()));
  if (result.maxSlowdown) json("max_slowdown_percent", *result.maxSlowdown)("over_budget", result.overBudget);
  return json.done();
}

Json problem(const Problem& found) {
  return Object()("node", found.node)("message", found.message)("remedy", found.remedy).done();
}

Json checkOutcome(const CheckOutcome& check) {
  Object json;
  json("name", check.name)("status", word(check.status))("problems", each(check.problems, problem));
  return json("detail", check.detail)("ms", check.ms).done();
}

Json modelChecks(const ModelChecks& model) {
  Object json;
  json("path", model.path)("status", word(model.status()))("checks", each(model.checks, checkOutcome));
  if (model.latency) json("bench", latencyJson(*model.latency));
  return json("warnings", model.warnings).done();
}

Json outputSummary(const OutputSummary& output) {
  Object json;
  json("name", output.name)("type", output.type)("not_finite", output.nonFinite);
  if (output.values) json("min", output.values->min)("mean", output.values->mean)("max", output.values->max);
  if (!output.file.empty()) json("file", output.file);
  return json.done();
}

Json sampleOutputs(const SampleOutputs& sample) {
  return Object()("inputs", sample.label)("outputs", each(sample.outputs, outputSummary))("ms", sample.ms).done();
}

Json port(const PortSummary& value) {
  const auto size = [](const std::optional<int64_t>& number) { return number ? Json(*number) : Json(); };
  const Json shape = value.shape ? each(*value.shape, size) : Json();
  return Object()("name", value.name)("type", value.type)("shape", shape)("has_default", value.hasDefault).done();
}

Json change(const Change& entry) {
  Object json;
  json("change", word(entry.kind, std::array{"removed", "added", "changed"}));
  return json("name", entry.name)("type", entry.what)("detail", entry.detail).done();
}

Json passSummary(const PassSummary& pass) {
  Object json;
  json("name", pass.name)("description", pass.description)("phase", pass.phase);
  return json("targets", pass.targets)("default", pass.byDefault)("default_for", pass.defaultFor)("choice",
                                                                                                  pass.isChoice)
      .done();
}

Json openClDevice(const OpenClDeviceSummary& device) {
  Object json;
  json("name", device.name)("platform", device.platform)("opencl", device.version)("driver", device.driver);
  json("gpu", device.isGpu)("default", device.isDefault);
  return json("compute_units", device.computeUnits)("memory_bytes", device.memoryBytes).done();
}

}  // namespace

std::string toJson(const OptimizeResult& result) {
  Object json;
  json("input", result.input)("output", result.output)("before", counts(result.before))("after", counts(result.after));
  json("files", result.files)("passes", each(result.journal.passes, passCount));
  json("verification", verification(result.verification))("rejected", each(result.rejected, rejected));
  json("rewrites", each(result.journal.rewrites, rewriteRecord));
  json("near_misses", each(result.journal.nearMisses, nearMiss));
  if (result.latency) json("bench", latencyJson(*result.latency));
  if (result.measured) json("measure", measuredChoices(*result.measured));
  if (result.quantization) json("quantization", quantization(*result.quantization));
  return json("flops_at", result.flopsAt)("hints", result.hints)("ms", result.ms).print();
}

std::string toJson(const VerifyResult& result) { return Object().with(verification(result)).print(); }

std::string toJson(const BenchResult& result) { return Object().with(latencyJson(result)).print(); }

std::string toJson(const CheckResult& result) {
  return Object()("status", word(result.status()))("models", each(result.models, modelChecks)).print();
}

std::string toJson(const RunResult& result) {
  Object json;
  json("path", result.model)("backend", result.backend)("device", result.device)("threads", result.threads);
  return json("samples", each(result.samples, sampleOutputs))("fallbacks", each(result.fallbacks, fallback)).print();
}

std::string toJson(const InspectResult& result) {
  Object json, opsets, metadata;
  for (const auto& [key, value] : result.metadata) metadata(key.c_str(), value);
  for (const auto& [domain, version] : result.opsets) opsets(domain.c_str(), version);
  json("path", result.path)("ir_version", result.irVersion)("opsets", opsets.done()).with(counts(result.counts));
  json("inputs", each(result.inputs, port))("outputs", each(result.outputs, port))("functions", result.functions);
  json("parameters", result.parameters)("parameter_bytes", result.parameterBytes)("flops", result.flops);
  json("flops_at", result.flopsAt)("uncounted_nodes", result.uncountedNodes)("data_files", result.dataFiles);
  json("producer", result.producer)("metadata", metadata.done());
  if (result.text) json("text", *result.text);
  return json.print();
}

std::string toJson(const DiffResult& result) {
  Object json;
  json("same", result.isSame())("before", counts(result.before))("after", counts(result.after));
  json("versions", result.header)("interface", result.interface);
  return json("nodes", each(result.nodes, change))("weights", each(result.weights, change)).print();
}

std::string toJson(const std::vector<PassSummary>& passes) {
  return Object()("passes", each(passes, passSummary)).print();
}

std::string toJson(const DeviceList& devices) {
  Object json, cpu;
  cpu("name", devices.cpu)("threads", devices.threads)("isa", devices.instructionSets.at(0));
  json("cpu", cpu("instruction_sets", devices.instructionSets).done())("opencl", each(devices.openCl, openClDevice));
  return json("opencl_problem", devices.openClProblem)("onnxruntime", devices.onnxRuntime).print();
}

std::string writtenJson(const ModelCounts& model, const std::vector<std::string>& files) {
  return Object().with(counts(model))("files", files).print();
}

std::string textJson(const std::string& text) { return Object()("text", text).print(); }

std::string errorJson(const std::string& message, int status) {
  return Object()("status", "error")("error", message)("exit_status", status).print();
}

std::string traceJson(const BenchResult& result) {
  Json events = Json::array();
  int track = 0;
  for (const ModelTiming& model : result.measurements.front().models) {
    const Json place = Object()("pid", 1)("tid", ++track).done();
    events.push_back(
        Object().with(place)("ph", "M")("name", "thread_name")("args", Object()("name", model.path).done()).done());
    double startUs = 0;
    for (const StepProfile& profile : model.steps) {
      Object event;
      event.with(place)("ph", "X")("name", profile.node)("cat", profile.ops);
      events.push_back(event("ts", startUs)("dur", profile.ms * 1000)("args", step(profile)).done());
      startUs += profile.ms * 1000;
    }
  }
  return Object()("traceEvents", events)("displayTimeUnit", "ms").print();
}

}  // namespace onnxfold::report
