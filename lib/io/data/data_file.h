#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/ir/facts.h"

/// Inputs and outputs of a run, as files. Errors name the file. Writes are atomic.
namespace onnxfold {

Tensor readNpy(const std::filesystem::path& path);
/// Throws Unsupported for a type that NumPy lacks.
void writeNpy(const std::filesystem::path& path, const Tensor& tensor);
std::vector<std::string> readNpzKeys(const std::filesystem::path& path);
/// One array of the archive. The others may be of any kind.
Tensor readNpz(const std::filesystem::path& path, const std::string& key);

/// A TensorProto, SequenceProto or OptionalProto: the bytes do not say which, so `kind` must.
/// `name`, if not null, gets the name that the file gives it.
Datum readProto(const std::filesystem::path& path, ValueKind kind, std::string* name = nullptr);
void writeProto(const std::filesystem::path& path, const Datum& datum, ValueKind kind, const std::string& name);

}  // namespace onnxfold
