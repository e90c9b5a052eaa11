#pragma once

namespace onnxfold::tool {

/// Ctrl-C and its kin remove temporary files, then end the process as they would have. A mapped file that shrinks
/// ends it with status 2. A closed pipe or a file size limit makes the write fail, which is reported like any other.
void installSignalHandlers();

}  // namespace onnxfold::tool
