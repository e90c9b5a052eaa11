#include "tests/io/support.h"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "core/base/random.h"
#include "io/onnx/wire.h"

namespace onnxfold::test {

Folder::Folder() {
  std::string pattern = (fs::temp_directory_path() / "onnxfold-test-XXXXXX").string();
  require(mkdtemp(pattern.data()) != nullptr, "cannot make a temporary folder");
  path_ = pattern;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Folder::write(const std::string& name, std::string_view contents) const {
  fs::create_directories((path_ / name).parent_path());
  writeFile(path_ / name, contents);
  return path_ / name;
}

std::string Folder::listing() const {
  Strings names;
  for (const fs::directory_entry& file : fs::directory_iterator(path_)) names.push_back(file.path().filename());
  std::sort(names.begin(), names.end());
  return join(names, " ");
}

std::string errorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return cat(error.kind() == Error::Kind::BadInput ? 2 : 3, ": ", error.what());
  }
  return "no error";
}

std::string field(uint32_t number, std::string_view payload) {
  std::string out;
  wire::appendBytesField(out, number, payload);
  return out;
}

std::string number(uint32_t fieldNumber, int64_t value) {
  std::string out;
  wire::appendVarintField(out, fieldNumber, value);
  return out;
}

std::string entry(uint32_t number, std::string_view key, std::string_view value) {
  return field(number, field(1, key) + field(2, value));
}

std::string tensorHead(ElementType type, const Shape& shape) {
  std::string out;
  for (const int64_t size : shape) out += number(1, size);
  return out + number(2, static_cast<int>(type));
}

std::string floatVector(std::string_view name, int64_t size) {
  return field(1, name) + field(2, field(1, number(1, 1) + field(2, field(1, number(1, size)))));
}

std::string modelAround(const std::string& graph) {
  return number(1, 10) + field(7, graph) + field(8, field(1, "") + number(2, 18));
}

std::string modelWithWeight(const std::string& tensor) {
  return modelAround(field(1, field(1, "w") + field(2, "y") + field(4, "Identity")) + field(2, "g") +
                     field(5, tensor + field(8, "w")) + field(12, field(1, "y")));
}

Model modelOf(const std::string& graph) {
  return parseModel(R"(<ir_version: 10, opset_import: ["" : 18, "local" : 1]>)" + graph);
}

Model modelFromBytes(std::string bytes) {
  static std::deque<std::string> kept;
  return loadModel(ModelSource{"model", kept.emplace_back(std::move(bytes))}).model;
}

std::string noise(size_t size, uint64_t seed) {
  Random random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

std::string bytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

}  // namespace onnxfold::test
