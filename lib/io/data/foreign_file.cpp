#include "io/data/foreign_file.h"

#include <algorithm>
#include <array>
#include <string>

namespace onnxfold {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic, verdict;
};

constexpr std::string_view kPyTorch = "is a PyTorch checkpoint, not an ONNX model; export it with torch.onnx.export";
constexpr std::string_view kCompressed = "is a compressed archive, not an ONNX model; unpack it first";
constexpr std::string_view kTar = "is a tar archive, not an ONNX model; unpack it first";
constexpr std::string_view kHtml = "is an HTML page, probably from a download that failed";
constexpr std::string_view kUtf16 = "is UTF-16 text; save it as UTF-8";

constexpr std::array<Signature, 21> kSignatures = {{
    {0, "PK\3\4", "is a zip archive, not an ONNX model; unpack it first"},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", kPyTorch},
    // With the byte before them, since a producer's name starts at 4 too, after its length.
    {3, "\0TFL3"sv, "is a TensorFlow Lite (TFLite) model, not an ONNX model; convert it first"},
    {3, "\0ORTM"sv, "is in ONNX Runtime's ORT format, not ONNX; use the .onnx file that it was made from"},
    {0, "GGUF", "is a GGUF model, not an ONNX model"},
    {0, "\x89HDF\r\n", "is an HDF5 (Keras) file, not an ONNX model; convert it first"},
    {0, "\x93NUMPY", "is a NumPy array, not an ONNX model"},
    {5, "\0\0\0{\""sv, "holds safetensors weights, not an ONNX model"},
    {0, "\x1f\x8b\x08", kCompressed},
    {0, "\x28\xb5\x2f\xfd", kCompressed},
    {0, "\xfd\x37zXZ", kCompressed},
    {0, "BZh", kCompressed},
    {0, "7z\xbc\xaf", kCompressed},
    {0, "Rar!\x1a\x07", kCompressed},
    {257, "ustar\00000"sv, kTar},
    {257, "ustar  \0"sv, kTar},
    {0, "\x80\x02}", "is a Python pickle, not an ONNX model"},
    {0, "\x80\x04\x95", "is a Python pickle, not an ONNX model"},
    {0, "\x80\x05\x95", "is a Python pickle, not an ONNX model"},
    {0, "\xff\xfe", kUtf16},
    {0, "\xfe\xff", kUtf16},
}};

/// The first words, in lower case.
std::string opening(std::string_view bytes) {
  std::string_view start = withoutBom(bytes).substr(0, 256);
  start.remove_prefix(std::min(start.size(), start.find_first_not_of(" \t\r\n")));
  std::string text(start);
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

/// A zip names its members at its end. One that is cut off still names the first.
bool isZipWith(std::string_view bytes, std::string_view member) {
  constexpr size_t kEdge = 1 << 20;
  if (!bytes.starts_with("PK\3\4")) return false;
  return bytes.substr(0, 512).find(member) != bytes.npos ||
         bytes.find(member, bytes.size() - std::min(bytes.size(), kEdge)) != bytes.npos;
}

}  // namespace

std::string_view withoutBom(std::string_view text) { return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text; }

std::optional<std::string_view> nameFailedDownload(std::string_view bytes) {
  const std::string text = opening(bytes);
  if (text.starts_with("version https://git-lfs")) return "is a Git LFS pointer, not the file itself; run git lfs pull";
  for (const char* tag : {"<!doctype html", "<html", "<head>", "<body>"}) {
    if (text.starts_with(tag)) return kHtml;
  }
  if (text.starts_with("<?xml")) return "is an XML document, perhaps from a download that failed";
  return std::nullopt;
}

std::optional<std::string_view> nameForeignFile(std::string_view bytes) {
  if (bytes.empty()) return "is empty (0 bytes)";
  if (const auto verdict = nameFailedDownload(bytes)) return verdict;
  if (isZipWith(bytes, "/data.pkl")) return kPyTorch;
  if (isZipWith(bytes, "model.weights.h5")) return "is a Keras model, not an ONNX model; convert it first";
  for (const Signature& signature : kSignatures) {
    if (bytes.substr(std::min(signature.offset, bytes.size())).starts_with(signature.magic)) return signature.verdict;
  }
  const std::string text = opening(bytes);
  // Too short to tell a page from weights, so only a model is held to them.
  for (const char* tag : {"<!--", "<head ", "<body ", "<meta ", "<title>", "<script>"}) {
    if (text.starts_with(tag)) return kHtml;
  }
  if (text.starts_with('{')) return "is JSON text, not an ONNX model";
  return std::nullopt;
}

}  // namespace onnxfold
