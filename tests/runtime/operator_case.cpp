#include "tests/runtime/operator_case.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "io/onnx/model_file.h"

namespace onnxfold {

Model OperatorCase::parse(const Strings& constants, const std::string& body, const std::string& inputs) const {
  return parseModel(cat(R"(<ir_version: 10, opset_import: ["" : )", opset, R"(, "com.microsoft" : 1, "ai.onnx.ml" : )",
                        mlOpset, R"(, "ai.onnx.preview" : 1]> g ()", inputs, ") => () <", join(constants, ", "), "> {",
                        body, "}"));
}

std::vector<OperatorCase> readOperatorCases() {
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator("tests/runtime/cases"), {});
  std::sort(files.begin(), files.end());
  std::vector<OperatorCase> cases;
  for (const auto& file : files) {
    std::ifstream stream(file);
    for (std::string line; std::getline(stream, line);) {
      const std::string word = line.substr(0, line.find(' ')),
                        rest = line.substr(std::min(line.size(), word.size() + 1));
      if (word == "#")
        cases.push_back({rest});
      else if (word == "opset")
        cases.back().opset = rest;
      else if (word == "ml-opset")
        cases.back().mlOpset = rest;
      else if (word == "given")
        cases.back().given.push_back(rest);
      else if (word == "gives")
        cases.back().expected.push_back(rest);
      else if (word == "fails")
        cases.back().error = rest;
      else
        cases.back().nodes += line + '\n';
    }
  }
  return cases;
}

}  // namespace onnxfold
