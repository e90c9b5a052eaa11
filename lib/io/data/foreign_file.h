#pragma once

#include <optional>
#include <string_view>

namespace onnxfold {

/// What a file is, if it is one of those that get mistaken for a model, as in "is a zip archive; unpack it first".
std::optional<std::string_view> nameForeignFile(std::string_view bytes);
/// The same, for only what a failed download leaves: a data file may hold any other bytes.
std::optional<std::string_view> nameFailedDownload(std::string_view bytes);

/// Without a UTF-8 byte order mark.
std::string_view withoutBom(std::string_view text);

}  // namespace onnxfold
