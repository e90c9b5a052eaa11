#include "io/toml.h"

#include <algorithm>

#include "core/base/error.h"

namespace onnxfold {
namespace {

/// The innermost place is the one that the message names.
void addingPlace(const toml::source_region& place, const std::string& prefix, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (!error.file().empty() || std::string_view(error.cause()).starts_with("line ")) throw;
    badInput("line ", place.begin.line, ": ", prefix, error.cause());
  }
}

}  // namespace

toml::table parseToml(std::string_view text) {
  // Each dot may nest a table, and toml++ walks tables by recursion.
  constexpr int64_t kMaxDots = 5000;
  require(std::ranges::count(text, '.') <= kMaxDots, "it has more than the limit of ", kMaxDots, " dots");
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    badInput("line ", error.source().begin.line, ": ", printable(error.description()));
  }
}

void atLineOf(const toml::node& node, const std::function<void()>& work) { addingPlace(node.source(), "", work); }

void atLineOf(const toml::node& node, const std::string& key, const std::function<void()>& work) {
  addingPlace(node.source(), quote(key) + ": ", work);
}

void forEachEntry(const toml::table& table,
                  const std::function<void(const std::string& key, const toml::node&)>& visit) {
  for (const auto& entry : table) {
    const std::string key(entry.first.str());
    addingPlace(entry.first.source(), quote(key) + ": ", [&] { visit(key, entry.second); });
  }
}

}  // namespace onnxfold
