#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "core/ir/model.h"

/// A target may refuse its input with an Error. An internal error, any other exception, a crash or a hang is a finding.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace onnxfold::fuzz {

inline std::string_view asText(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

/// False if the work threw an Error.
bool accepts(const std::function<void()>& work);
/// Ends the process as a crash does, unless the condition holds.
void expect(bool condition, std::string_view what);

/// A file with these contents, in a folder of this process. "weights.bin" there has 8 KiB.
std::filesystem::path scratchFile(const char* name, std::string_view contents);
/// A model in either form.
Model modelFrom(std::string_view bytes);
/// Whether, as far as its facts tell, it runs in a moment. Slow ones would only pass for hangs.
bool isSmall(const Model& model);

}  // namespace onnxfold::fuzz
