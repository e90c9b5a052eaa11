#include "core/base/error.h"

namespace onnxfold {

Error::Error(Kind kind, std::string cause) : kind_(kind), cause_(std::move(cause)) { compose(); }

Error& Error::inFile(std::string_view file) {
  if (file_.empty()) file_ = file;
  compose();
  return *this;
}

Error& Error::atNode(std::string_view description) {
  if (node_.empty()) node_ = description;
  compose();
  return *this;
}

void Error::compose() {
  message_ = printable(cat(file_, file_.empty() ? "" : ": ", node_, node_.empty() ? "" : ": ", cause_));
}

void fail(Error::Kind kind, std::initializer_list<Piece> cause) { throw Error(kind, concatenate(cause)); }

}  // namespace onnxfold
