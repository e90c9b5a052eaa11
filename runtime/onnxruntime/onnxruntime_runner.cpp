#include "runtime/onnxruntime/onnxruntime_runner.h"

#include "core/base/checked.h"
#include "core/tensor/map.h"
#include "runtime/backend/thread_pool.h"
#include "runtime/onnxruntime/library.h"

namespace onnxfold {
namespace {

using ort::Handle;
using ort::Library;
using ValueHandle = Handle<OrtValue>;

/// ONNX Runtime numbers the element types as ONNX does, up to this one.
void requireSharedType(int type) {
  if (type > static_cast<int>(ElementType::Float4E2M1)) {
    unsupported("2-bit, 6-bit and float8e8m0 tensors cannot be passed to or from ONNX Runtime");
  }
}

std::vector<OrtValue*> pointersOf(const std::vector<ValueHandle>& handles) {
  std::vector<OrtValue*> pointers;
  pointers.reserve(handles.size());
  for (const ValueHandle& handle : handles) pointers.push_back(handle.get());
  return pointers;
}

/// Outputs are not copied, so that a benchmark times ONNX Runtime alone.
class OutputBytes final : public ByteSource {
 public:
  explicit OutputBytes(ValueHandle value) : value_(std::move(value)) {}
  void release(std::span<const std::byte> /*range*/) const override {}

 private:
  ValueHandle value_;
};

class OnnxRuntimeRunner final : public Runner {
 public:
  OnnxRuntimeRunner(const Model& model, const RuntimeOptions& options)
      : threads_(options.threads > 0 ? options.threads : usableCores()), session_(createSession(options)) {
    for (const Value* output : model.graph->outputs()) outputNames_.push_back(output->name());
  }

  std::vector<Datum> run(const Feed& feed) override {
    std::vector<const char*> inputNames, outputNames;
    std::vector<ValueHandle> inputs, outputs;
    for (const auto& [name, datum] : feed) {
      if (datum.isNone()) continue;
      inputNames.push_back(name.c_str());
      inputs.push_back(datum.isTensor() ? toValue(datum.tensor) : toContainer(datum));
    }
    outputNames.reserve(outputNames_.size());
    for (const std::string& name : outputNames_) outputNames.push_back(name.c_str());
    std::vector<OrtValue*> results(outputNames.size(), nullptr);
    ort_.check(api_.Run(session_.get(), nullptr, inputNames.data(), pointersOf(inputs).data(), inputs.size(),
                        outputNames.data(), outputNames.size(), results.data()));
    outputs.reserve(results.size());
    for (OrtValue* result : results) outputs.push_back(ownValue(result));
    std::vector<Datum> data;
    data.reserve(outputs.size());
    for (ValueHandle& output : outputs) data.push_back(toDatum(std::move(output)));
    return data;
  }

  std::string device() const override { return "ONNX Runtime " + ort_.version(); }
  int threads() const override { return threads_; }

 private:
  Handle<OrtSession> createSession(const RuntimeOptions& options) const {
    const Handle<OrtSessionOptions> settings(ort_.ask<OrtSessionOptions*>(api_.CreateSessionOptions),
                                             api_.ReleaseSessionOptions);
    ort_.check(api_.SetSessionGraphOptimizationLevel(settings.get(),
                                                     options.onnxRuntimeOptimizes ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
    ort_.check(api_.SetIntraOpNumThreads(settings.get(), threads_));
    // Two sessions take turns in a benchmark, and the idle one must not keep the cores busy.
    ort_.check(api_.AddSessionConfigEntry(settings.get(), "session.force_spinning_stop", "1"));
    try {
      return {ort_.ask<OrtSession*>(api_.CreateSession, ort_.environment(), options.modelPath.c_str(), settings.get()),
              api_.ReleaseSession};
    } catch (const Error& error) {
      unsupported(error.cause());
    }
  }

  ValueHandle ownValue(OrtValue* value) const { return {value, api_.ReleaseValue}; }

  ValueHandle toValue(const Tensor& tensor) const {
    const Shape& shape = tensor.shape();
    requireSharedType(static_cast<int>(tensor.type()));
    const auto type = static_cast<ONNXTensorElementDataType>(tensor.type());
    if (tensor.type() != ElementType::String) {
      // An input is only read.
      void* data = const_cast<void*>(alignedData(tensor));
      return ownValue(ort_.ask<OrtValue*>(api_.CreateTensorWithDataAsOrtValue, ort_.cpuMemory(), data,
                                          tensor.byteSize(), shape.data(), shape.size(), type));
    }
    ValueHandle value =
        ownValue(ort_.ask<OrtValue*>(api_.CreateTensorAsOrtValue, ort_.allocator(), shape.data(), shape.size(), type));
    std::vector<const char*> strings;
    for (const std::string& text : tensor.strings()) strings.push_back(text.c_str());
    ort_.check(api_.FillStringTensor(value.get(), strings.data(), strings.size()));
    return value;
  }

  static const void* alignedData(const Tensor& tensor) {
    switch (bitWidth(tensor.type())) {
      case 16: return tensor.values<uint16_t>().data();
      case 32: return tensor.values<uint32_t>().data();
      case 64: return tensor.values<uint64_t>().data();
      default: return tensor.bytes().data();
    }
  }

  /// A map is made of two tensors, its keys and its values.
  ValueHandle toContainer(const Datum& datum) const {
    if (datum.items.empty()) unsupported("ONNX Runtime's C API takes no empty sequence");
    std::vector<ValueHandle> items;
    items.reserve(datum.items.size());
    for (const Tensor& tensor : datum.items) items.push_back(toValue(tensor));
    return ownValue(ort_.ask<OrtValue*>(api_.CreateValue, pointersOf(items).data(), items.size(),
                                        datum.isMap() ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE));
  }

  Datum toDatum(ValueHandle value) const {
    if (!value || ort_.ask<int>(api_.HasValue, value.get()) == 0) return {};
    const auto kind = ort_.ask<ONNXType>(api_.GetValueType, value.get());
    const auto part = [&](int index) {
      return ownValue(ort_.ask<OrtValue*>(api_.GetValue, value.get(), index, ort_.allocator()));
    };
    if (kind == ONNX_TYPE_MAP) return Datum::map(toTensor(part(0)), toTensor(part(1)));
    if (kind != ONNX_TYPE_SEQUENCE) return toTensor(std::move(value));
    std::vector<Datum> parts(ort_.ask<size_t>(api_.GetValueCount, value.get()));
    for (int i = 0; i < parts.size(); ++i) parts[i] = toDatum(part(i));
    if (parts.empty() || parts[0].isMap()) return sequenceOfMaps(parts);
    std::vector<Tensor> items;
    items.reserve(parts.size());
    for (const Datum& item : parts) items.push_back(item.tensor);
    return Datum::sequence(parts[0].tensor.type(), std::move(items));
  }

  Tensor toTensor(ValueHandle value) const {
    if (ort_.ask<ONNXType>(api_.GetValueType, value.get()) != ONNX_TYPE_TENSOR) {
      unsupported("of ONNX Runtime's outputs only tensors, maps and sequences can be read");
    }
    const Handle<OrtTensorTypeAndShapeInfo> info(
        ort_.ask<OrtTensorTypeAndShapeInfo*>(api_.GetTensorTypeAndShape, value.get()),
        api_.ReleaseTensorTypeAndShapeInfo);
    const int number = ort_.ask<ONNXTensorElementDataType>(api_.GetTensorElementType, info.get());
    requireSharedType(number);
    const ElementType type = elementTypeFrom(number);
    Shape shape(ort_.ask<size_t>(api_.GetDimensionsCount, info.get()));
    ort_.check(api_.GetDimensions(info.get(), shape.data(), shape.size()));
    const int64_t count = elementCount(shape);
    if (type == ElementType::String) return Tensor::ofStrings(std::move(shape), readStrings(value, count));
    const std::span bytes(static_cast<const std::byte*>(ort_.ask<void*>(api_.GetTensorMutableData, value.get())),
                          storageBytes(type, count));
    return Tensor::borrowing(type, std::move(shape), bytes, std::make_shared<OutputBytes>(std::move(value)));
  }

  Strings readStrings(const ValueHandle& value, size_t count) const {
    Strings strings(count);
    for (size_t i = 0; i < count; ++i) {
      strings[i].resize(ort_.ask<size_t>(api_.GetStringTensorElementLength, value.get(), i));
      ort_.check(api_.GetStringTensorElement(value.get(), strings[i].size(), i, strings[i].data()));
    }
    return strings;
  }

  const Library& ort_ = Library::get();
  const OrtApi& api_ = ort_.api();
  int threads_;
  Handle<OrtSession> session_;
  Strings outputNames_;
};

}  // namespace

std::unique_ptr<Runner> makeOnnxRuntimeRunner(const Model& model, const RuntimeOptions& options) {
  const std::string& path = options.modelPath;
  if (options.observer != nullptr) unsupported("ONNX Runtime shows no inner tensors");
  if (path.empty() || path.ends_with(".onnxtxt")) unsupported("ONNX Runtime runs only binary .onnx files");
  return std::make_unique<OnnxRuntimeRunner>(model, options);
}

}  // namespace onnxfold
