#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "core/base/text.h"

namespace onnxfold {

/// The library's one exception. It gathers file and node on its way up.
class Error : public std::exception {
 public:
  enum class Kind {
    BadInput,     ///< Exit status 2: a wrong call, an unreadable or invalid input, a failed write.
    Unsupported,  ///< Exit status 3: cannot be done here, or a limit is passed.
  };

  static constexpr std::string_view kOutOfMemory = "out of memory: ";

  Error(Kind kind, std::string cause);

  Kind kind() const { return kind_; }
  bool isOutOfMemory() const { return cause_.starts_with(kOutOfMemory); }
  const std::string& cause() const { return cause_; }
  const std::string& file() const { return file_; }
  const std::string& node() const { return node_; }
  /// "FILE: NODE: CAUSE", on one line.
  const char* what() const noexcept override { return message_.c_str(); }

  /// The innermost context wins, so these do nothing the second time. Follow them with `throw;`.
  Error& inFile(std::string_view file);
  Error& atNode(std::string_view description);

 private:
  void compose();

  Kind kind_;
  std::string cause_, file_, node_, message_;
};

[[noreturn]] void fail(Error::Kind kind, std::initializer_list<Piece> cause);

template <class... Parts>
[[noreturn]] void badInput(const Parts&... cause) {
  fail(Error::Kind::BadInput, {Piece(cause)...});
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... cause) {
  fail(Error::Kind::Unsupported, {Piece(cause)...});
}

template <class... Parts>
[[noreturn]] void outOfMemory(const Parts&... cause) {
  unsupported(Error::kOutOfMemory, cause...);
}

/// Throws a BadInput error unless the condition holds.
template <class... Parts>
void require(bool condition, const Parts&... cause) {
  if (!condition) badInput(cause...);
}

}  // namespace onnxfold
