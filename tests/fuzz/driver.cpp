// Stands in for libFuzzer: runs a target on its seeds, then on seeded mutations of them.
// usage: fuzz_NAME [-seed=N] [-runs=N] FILE_OR_FOLDER...     An input that crashes or hangs is written to crash-PID.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <set>

#include "core/base/file.h"
#include "core/base/text.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/support.h"

namespace {

namespace fs = std::filesystem;

constexpr unsigned kSecondsPerInput = 60;

std::string_view current, note;
const char* crashFile = nullptr;

void keepInput(int number) {
  const int file = open(crashFile, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  [[maybe_unused]] const bool kept =
      write(file, current.data(), current.size()) >= 0 && write(STDERR_FILENO, note.data(), note.size()) >= 0;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void runOne(const std::string& input) {
  // A copy of the exact size, so that ASan sees a read past its end.
  const std::vector<uint8_t> bytes(input.begin(), input.end());
  current = input;
  alarm(kSecondsPerInput);
  LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
}

}  // namespace

int main(int argc, char** argv) {
  using namespace onnxfold;
  uint64_t seed = 0, runs = 0;
  std::set<fs::path> files;
  for (const std::string& word : Strings(argv + 1, argv + argc)) {
    if (word.starts_with("-seed=")) {
      seed = std::stoull(word.substr(6));
    } else if (word.starts_with("-runs=")) {
      runs = std::stoull(word.substr(6));
    } else if (fs::is_directory(word)) {
      for (const fs::directory_entry& entry : fs::directory_iterator(word)) files.insert(entry.path());
    } else {
      files.insert(word);
    }
  }
  fuzz::expect(!files.empty(), "there are no seeds");
  static const std::string file = cat("crash-", getpid());
  static const std::string text = cat("the input is in ", fs::absolute(file).string(), "\n");
  crashFile = file.c_str();
  note = text;
  for (const int number : {SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGALRM}) std::signal(number, keepInput);

  Strings seeds;
  for (const fs::path& path : files) runOne(seeds.emplace_back(readFile(path)));
  Random random(seed);
  for (uint64_t run = 0; run < runs; ++run) {
    std::string input = seeds[random.between(0, std::ssize(seeds) - 1)];
    fuzz::mutate(input, random);
    runOne(input);
  }
  std::puts(cat(seeds.size(), " seeds and ", runs, " mutations gave no finding").c_str());
}
