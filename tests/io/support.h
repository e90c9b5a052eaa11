#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/file.h"
#include "io/onnx/model_file.h"

namespace onnxfold::test {

namespace fs = std::filesystem;

/// A new, empty folder that goes with the object.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  ~Folder();

  fs::path operator/(const std::string& name) const { return path_ / name; }
  /// Makes the folders that the name has.
  fs::path write(const std::string& name, std::string_view contents) const;
  /// The names of its entries, hidden ones too, sorted and joined by spaces.
  std::string listing() const;

 private:
  fs::path path_;
};

/// "2: MESSAGE" or "3: MESSAGE", by the exit status that the error stands for; "no error" if there is none.
std::string errorOf(const std::function<void()>& work);

/// Protobuf fields, for files that the library would not write.
std::string field(uint32_t number, std::string_view payload);
std::string number(uint32_t fieldNumber, int64_t value);
std::string entry(uint32_t number, std::string_view key, std::string_view value);
/// The start of a TensorProto.
std::string tensorHead(ElementType type, const Shape& shape);
/// A ValueInfoProto of a float vector.
std::string floatVector(std::string_view name, int64_t size);
std::string modelAround(const std::string& graph);
/// y = Identity(w), where `tensor` is the TensorProto of w without its name.
std::string modelWithWeight(const std::string& tensor);

/// A model of opset 18 from the text of its graph.
Model modelOf(const std::string& graph);
/// Loads it from a copy of the bytes that stays for good, since weights point into them.
Model modelFromBytes(std::string bytes);
/// Seeded bytes.
std::string noise(size_t size, uint64_t seed = 0);
std::string bytesOf(const Tensor& tensor);

}  // namespace onnxfold::test
