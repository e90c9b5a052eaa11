#include <set>

#include "core/base/file.h"
#include "io/data/data_file.h"
#include "tests/cli/workspace.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// The lines of a page's code blocks that call onnxfold, with or without a prompt.
std::vector<std::string> shownCommands(const std::string& page) {
  std::vector<std::string> commands;
  bool inBlock = false, isShell = false, continues = false;
  for (std::string line : split(page, '\n')) {
    if (line.starts_with("```")) {
      inBlock = !inBlock;
      isShell = line == "```sh" || line == "```bash";
    }
    const bool hasPrompt = line.starts_with("$ ");
    if (hasPrompt) line.erase(0, 2);
    for (const std::string_view folder : {"scripts/", "build/bin/"}) {
      if (line.starts_with(cat(folder, "onnxfold "))) line.erase(0, folder.size());
    }
    const bool starts = inBlock && (isShell || hasPrompt) && line.starts_with("onnxfold ");
    if (starts) commands.push_back(line);
    if (continues) commands.back() += "\n" + line;
    continues = (starts || continues) && line.ends_with('\\');
  }
  return commands;
}

/// A model that a command reads and no earlier one wrote is the sample; small.onnx is the optimized sample.
void provideModels(const Workspace& space, const std::string& command) {
  for (const std::string& word : split(command, ' ')) {
    if (word.ends_with(".onnx") && !word.starts_with('/') && !space.has(word))
      space.write(word, space.read("model.onnx"));
  }
}

/// Timing is cut short, and OpenCL's drivers are hidden: compiling kernels takes minutes, and has its own tests.
std::string shortcuts(const std::string& command) {
  const bool times = contains(command, "bench") || contains(command, "--max-slowdown");
  return cat("export OCL_ICD_VENDORS=/none\n",
             times ? R"(onnxfold() { command onnxfold "$@" --max-time 0.05; }; )" : "");
}

void runPage(const fs::path& page) {
  const std::vector<std::string> commands = shownCommands(readFile(page));
  if (commands.empty()) return;
  const Workspace space;
  space.write("models/sample.onnxtxt", readFile(ONNXFOLD_ROOT "/models/sample.onnxtxt"));
  // A page that uses a profile shows it first.
  const std::string text = readFile(page), opening = "```toml\n";
  if (const size_t block = text.find(opening); block != std::string::npos) {
    const size_t start = block + opening.size();
    space.write("my-npu.toml", text.substr(start, text.find("```", start) - start));
  }
  writeNpy(space.path("image.npy"), Tensor::filled(ElementType::Float, {1, 3, 32, 32}, 0.5));
  space.expect(0, "mkdir samples; cp image.npy samples/0.npy; cp image.npy samples/1.npy; cp -r samples photos");
  for (const std::string& command : commands) {
    space.expect(0, "onnxfold optimize model.onnx -o small.onnx --no-verify");
    provideModels(space, command);
    const Finished run = space.run(shortcuts(command) + command);
    INFO(page.string() << ": " << command << "\n" << run.out << run.err);
    const bool needsMore = contains(command, "--backend opencl") || contains(command, "--backend onnxruntime");
    CHECK((run.status == 0 || (run.status == 3 && needsMore)));
  }
}

}  // namespace

TEST_CASE("the commands that the README and the docs show work") {
  std::set<fs::path> pages;
  for (const char* folder : {ONNXFOLD_ROOT, ONNXFOLD_ROOT "/docs"}) {
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (entry.path().extension() == ".md") pages.insert(entry.path());
    }
  }
  CHECK(shownCommands(readFile(ONNXFOLD_ROOT "/docs/flags.md")).size() > 15);
  for (const fs::path& page : pages) runPage(page);
}

TEST_CASE("the generated pages are current") {
  const Workspace space;
  for (const char* page : {"passes", "operators", "flags"}) {
    INFO("scripts/update-docs regenerates docs/" << page << ".md");
    space.expect(0, cat("onnxfold manual ", page, " | diff $ROOT/docs/", page, ".md -"));
  }
}

TEST_CASE("every command's help has examples") {
  const Workspace space;
  const std::string overview = space.expect(0, "onnxfold --help").out;
  for (const char* name : {"optimize", "quantize", "verify", "run", "bench", "check", "inspect", "diff", "passes",
                           "devices", "example", "completions"}) {
    CHECK(contains(overview, cat("\n  ", name, ' ')));
    const std::string help = space.expect(0, cat("onnxfold ", name, " --help")).out;
    CHECK(contains(help.substr(help.find("\nExamples\n")), cat("onnxfold ", name)));
    CHECK(help == space.expect(0, cat("onnxfold help ", name)).out);
  }
}

TEST_CASE("bash completes commands, flags and values") {
  const Workspace space;
  const auto complete = [&](const char* words) {
    return space
        .expect(0, cat("source <(onnxfold completions bash); COMP_WORDS=(onnxfold ", words,
                       "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _onnxfold; echo ${COMPREPLY[*]}"))
        .out;
  };
  CHECK(complete("opt") == "optimize\n");
  CHECK(complete("optimize m.onnx --no-ve") == "--no-verify\n");
  CHECK(complete("run m.onnx --backend ref") == "reference\n");
  CHECK(complete("check m.onnx --skip run,wei") == "run,weights\n");
  CHECK(complete("example mobile") == "mobilenet-v1 mobilenet-v2\n");
}

}  // namespace onnxfold
