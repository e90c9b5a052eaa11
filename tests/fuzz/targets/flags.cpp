// Any text as the value of a flag, and as onnxfold.toml.
#include "core/base/text.h"
#include "tests/fuzz/support.h"
#include "tool/cli/config_file.h"
#include "tool/cli/values.h"

using namespace onnxfold;
using namespace onnxfold::tool;

namespace {

void parseAsEverything(const std::string& text) {
  fuzz::accepts([&] { parseInteger(text, INT64_MIN, INT64_MAX); });
  fuzz::accepts([&] { parseAmount(text); });
  fuzz::accepts([&] { parsePercent(text); });
  fuzz::accepts([&] { parseSize(text); });
  fuzz::accepts([&] { parseList(text); });
  fuzz::accepts([&] { parseShape(splitNamed(text).second); });
  fuzz::accepts([&] { parseReal(splitRange(splitNamed(text).second).first); });
  fuzz::expect(printable(text).find('\x1b') == std::string::npos, "an escape sequence would reach the terminal");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(fuzz::asText(data, size));
  parseAsEverything(text);
  static const std::vector<Flag> flags = {{"MODEL", "", "", parseAsEverything, Flag::kRepeatable | Flag::kPath},
                                          {"--max-size", "SIZE", "", parseAsEverything},
                                          {"--test-shape", "SHAPE", "", parseAsEverything, Flag::kRepeatable},
                                          {"--static", "", "", parseAsEverything}};
  std::vector<Given> given;
  given.reserve(flags.size());
  for (const Flag& flag : flags) given.push_back({&flag});
  fuzz::accepts([&] {
    const ConfigFile config(fuzz::scratchFile("onnxfold.toml", text), "check");
    config.apply(given, config.rulesFor(config.path()));
  });
  return 0;
}
