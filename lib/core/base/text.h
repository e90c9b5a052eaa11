#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxfold {

/// One argument of `cat`. It stands in for std::format, which costs seconds of build time per file.
class Piece {
 public:
  explicit Piece(std::string_view text) : text_(text) {}
  explicit Piece(char letter) : kind_(Kind::Letter), integer_(letter) {}
  template <std::signed_integral T>
  explicit Piece(T number) : kind_(Kind::Signed), integer_(number) {}
  template <std::unsigned_integral T>
  explicit Piece(T number) : kind_(Kind::Unsigned), integer_(static_cast<int64_t>(number)) {}
  explicit Piece(double number) : kind_(Kind::Real), real_(number) {}
  /// Printed as "[1,3,224]".
  explicit Piece(std::span<const int64_t> list) : kind_(Kind::List), list_(list) {}

  void appendTo(std::string& out) const;

 private:
  enum class Kind { Text, Letter, Signed, Unsigned, Real, List };
  Kind kind_ = Kind::Text;
  std::string_view text_;
  int64_t integer_ = 0;
  double real_ = 0;
  std::span<const int64_t> list_;
};

std::string concatenate(std::initializer_list<Piece> pieces);

/// Joins strings, numbers and lists of int64 into one string.
template <class... Parts>
std::string cat(const Parts&... parts) {
  return concatenate({Piece(parts)...});
}

/// Valid UTF-8 in which control characters, bidirectional overrides and stray bytes are spelled as \xNN.
std::string printable(std::string_view text);
/// A name from a model or a user, for a message: printable, in single quotes, and cut short if very long.
std::string quote(std::string_view name);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
/// "512 B", "1.5 MiB".
std::string formatBytes(uint64_t bytes);
/// "; did you mean 'x'?" for the nearest candidate, or nothing if none is near.
std::string didYouMean(std::string_view given, const std::vector<std::string>& candidates);

}  // namespace onnxfold
