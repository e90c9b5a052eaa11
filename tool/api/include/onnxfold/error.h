#pragma once

#include <stdexcept>
#include <string>

#include "onnxfold/rule.h"

namespace onnxfold::api {

class ONNXFOLD_API Error : public std::runtime_error {
 public:
  enum class Kind {
    BadInput,     ///< A wrong option, an unreadable or invalid model, a failed write.
    Unsupported,  ///< It cannot be done here, or a limit is passed.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace onnxfold::api
