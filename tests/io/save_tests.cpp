#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>

#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

using Catch::Matchers::ContainsSubstring;

const SaveOptions kExternal{.externalData = ExternalData::Always};

/// Weights of many sizes, so that both writing threads get work. Every other one is lazy.
Model heavyModel(uint64_t seed) {
  Model model = modelOf("g () => () {}");
  for (const int64_t size : {3'000'001, 300, 70'000, 5'000'000, 5000, 1'000'000}) {
    const std::string bytes = noise(size, seed);
    Tensor weight = Tensor::copyOf(ElementType::UInt8, {size}, std::as_bytes(std::span(bytes)));
    if (model.graph->outputs().size() % 2 == 1) {
      weight = Tensor::lazy(weight.type(), weight.shape(), {weight}, [](auto sources, std::span<std::byte> out) {
        std::copy(sources[0].bytes().begin(), sources[0].bytes().end(), out.begin());
      });
    }
    model.graph->addOutput(model.graph->addInitializer(cat("w", size), weight));
  }
  return model;
}

Model& oldModel() {
  static Model model = heavyModel(1);
  return model;
}

Model& newModel() {
  static Model model = heavyModel(2);
  return model;
}

bool holds(const LoadedModel& loaded, const Model& model) {
  const std::vector<Value*> got = loaded.model.graph->initializers(), wanted = model.graph->initializers();
  return std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(), [](const Value* a, const Value* b) {
    return *a->initializer() == b->initializer()->materialized();
  });
}

/// Makes writes fail as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  sighandler_t handler_;
};

}  // namespace

TEST_CASE("a staged model replaces the old one only when it is committed") {
  for (const SaveOptions& options : {SaveOptions(), kExternal}) {
    const Folder folder;
    const fs::path out = folder / "m.onnx";
    const std::vector<fs::path> files = saveModel(oldModel(), out, options);
    const std::string listing = folder.listing();
    CHECK(listing == (files.size() == 1 ? "m.onnx" : "m.onnx m.onnx.data"));
    CHECK(holds(StagedModel(newModel(), out, options).loadBack(), newModel()));
    {
      const FileSizeLimit limit(1 << 20);
      CHECK_THAT(errorOf([&] { saveModel(newModel(), out, options); }), ContainsSubstring("cannot be written"));
    }
    CHECK(folder.listing() == listing);
    CHECK(holds(loadModel(out), oldModel()));

    fs::permissions(out, fs::perms::owner_read | fs::perms::owner_write);
    uint64_t bytes = 0;
    {
      StagedModel staged(newModel(), out, options);
      bytes = staged.bytes();
      CHECK(staged.commit() == files);
    }
    CHECK(folder.listing() == listing);
    CHECK(holds(loadModel(out), newModel()));
    CHECK(loadModel(out).bytes == bytes);
    CHECK((fs::status(out).permissions() & fs::perms::group_all) == fs::perms::none);
  }
}

TEST_CASE("a new data file is as private as the model that it belongs to") {
  const Folder folder;
  saveModel(oldModel(), folder / "m.onnx");
  fs::permissions(folder / "m.onnx", fs::perms::owner_read | fs::perms::owner_write);
  saveModel(newModel(), folder / "m.onnx", kExternal);
  CHECK(fs::status(folder / "m.onnx.data").permissions() == fs::status(folder / "m.onnx").permissions());
}

TEST_CASE("a rename that fails after the new model is whole leaves its data under the other name") {
  const Folder folder;
  saveModel(oldModel(), folder / "m.onnx", kExternal);
  StagedModel staged(newModel(), folder / "m.onnx", kExternal);
  fs::remove(folder / "m.onnx.data");
  folder.write("m.onnx.data/obstacle", "");
  CHECK(staged.commit() == std::vector{folder / "m.onnx", folder / "m.onnx.1.data"});
  CHECK(holds(loadModel(folder / "m.onnx"), newModel()));
}

TEST_CASE("external weights are aligned for mapping") {
  const Folder folder;
  saveModel(oldModel(), folder / "m.onnx", kExternal);
  const LoadedModel loaded = loadModel(folder / "m.onnx");
  for (const Value* weight : loaded.model.graph->initializers()) {
    const std::span<const std::byte> bytes = weight->initializer()->bytes();
    CHECK(reinterpret_cast<uintptr_t>(bytes.data()) % (bytes.size() < 4096 ? 64 : 4096) == 0);
  }
}

TEST_CASE("the source's data is overwritten only with the source") {
  const Folder folder;
  saveModel(oldModel(), folder / "m.onnx", kExternal);
  LoadedModel source = loadModel(folder / "m.onnx");
  saveModel(source.model, folder / "m.onnx", {.source = &source});
  CHECK(folder.listing() == "m.onnx m.onnx.data");

  fs::rename(folder / "m.onnx", folder / "source.onnx");
  source = loadModel(folder / "source.onnx");
  saveModel(newModel(), folder / "m.onnx", {.source = &source});
  CHECK(folder.listing() == "m.onnx m.onnx.1.data m.onnx.data source.onnx");
  CHECK_THAT(errorOf([&] { saveModel(newModel(), folder / "m.onnx.data", {.source = &source}); }),
             ContainsSubstring("holds the weights"));
  CHECK(holds(loadModel(folder / "source.onnx"), oldModel()));
  CHECK(holds(loadModel(folder / "m.onnx"), newModel()));
}

TEST_CASE("the data of a model beside the destination is never overwritten") {
  const Folder folder;
  const fs::path out = folder / "m.onnx", usual = folder / "m.onnx.data";
  saveModel(oldModel(), out, kExternal);
  const auto dataOfNextSave = [&] { return saveModel(newModel(), out, kExternal).back().filename().string(); };

  SECTION("a backup, whatever its name") {
    const fs::path backup = folder / GENERATE("backup.onnx", "m.onnx.bak", ".m.onnx~", "old");
    fs::copy(out, backup);
    CHECK(dataOfNextSave() == "m.onnx.1.data");
    CHECK(dataOfNextSave() == "m.onnx.1.data");
    fs::copy(out, folder / "second.onnx");
    CHECK(dataOfNextSave() == "m.onnx.2.data");
    CHECK(holds(loadModel(backup), oldModel()));
    CHECK(holds(loadModel(out), newModel()));
    CHECK_THAT(errorOf([&] { saveModel(newModel(), usual); }),
               ContainsSubstring("holds the weights of " + backup.string()));
  }
  SECTION("a backup that is made while the new model is staged") {
    StagedModel staged(newModel(), out, kExternal);
    fs::create_hard_link(out, folder / "backup.onnx");
    CHECK(staged.commit().back() == folder / "m.onnx.1.data");
    CHECK(holds(loadModel(folder / "backup.onnx"), oldModel()));
    CHECK(holds(loadModel(out), newModel()));
  }
  SECTION("a model whose data is missing, and which must not get another's") {
    fs::rename(out, folder / "first.onnx");
    fs::remove(usual);
    CHECK(dataOfNextSave() == "m.onnx.1.data");
  }
  SECTION("a model that reaches the file in another way") {
    fs::create_symlink("m.onnx.data", folder / "alias");
    const auto tensorAt = [](const char* location) { return entry(13, "location", location) + number(14, 1); };
    const std::string tensor = tensorAt("m.onnx.data");
    folder.write(
        "other.onnx",
        GENERATE_COPY(modelWithWeight(tensorAt("./m.onnx.data")), modelWithWeight(tensorAt(".\\m.onnx.data")),
                      modelWithWeight(tensorAt("alias")), modelAround(field(15, field(2, tensor))),
                      modelAround(field(1, field(5, field(6, field(5, tensor))))),
                      modelAround("") + field(25, field(7, field(5, field(5, tensor)))),
                      std::string(R"(<ir_version: 8> g () => () <float[1] w = ["location": "m.onnx.data"]> {})")));
    CHECK(dataOfNextSave() == "m.onnx.1.data");
  }
  SECTION("links to the destination and files that are no models do not count") {
    fs::create_symlink("m.onnx", folder / "latest.onnx");
    folder.write("notes.txt", "location m.onnx.data");
    folder.write("noise.onnx", noise(100'000));
    REQUIRE(mkfifo((folder / "pipe.onnx").c_str(), 0600) == 0);
    CHECK(dataOfNextSave() == "m.onnx.data");
  }
}

TEST_CASE("a hidden model gets a data file that can be loaded") {
  const Folder folder;
  saveModel(oldModel(), folder / ".m.onnx", kExternal);
  CHECK(folder.listing() == ".m.onnx _m.onnx.data");
  CHECK(holds(loadModel(folder / ".m.onnx"), oldModel()));
}

TEST_CASE("the tensors of attributes stay in the model") {
  const Folder folder;
  Model model = modelOf("g (float[2] x) => (float[2] y) { y = custom.Lookup(x) }");
  const std::string table = noise(8000);
  const Tensor tensor = Tensor::copyOf(ElementType::UInt8, {8000}, std::as_bytes(std::span(table)));
  model.graph->nodes().at(0)->attributes().all().push_back({.name = "table", .content = tensor});
  CHECK(saveModel(model, folder / "m.onnx", kExternal).size() == 1);

  model.graph->addInitializer("w", Tensor::filled(ElementType::Float, {100}, 1));
  CHECK(saveModel(model, folder / "m.onnx", kExternal).size() == 2);
  CHECK(fs::file_size(folder / "m.onnx.data") == 400);
  CHECK(readFile(folder / "m.onnx").find(table) != std::string::npos);
  const LoadedModel loaded = loadModel(folder / "m.onnx");
  CHECK(holds(loaded, model));
  CHECK(std::get<Tensor>(loaded.model.graph->nodes().at(0)->attributes().find("table")->content) == tensor);
}

TEST_CASE("a model over 2 GiB cannot be written as one file") {
  const Folder folder;
  Model model = modelOf("g () => () {}");
  model.graph->addInitializer("w", Tensor::filled(ElementType::Float, {1 << 29}, 1));
  CHECK(savedSize(model) > uint64_t{2} << 30);
  CHECK_THAT(errorOf([&] { saveModel(model, folder / "m.onnx", {.externalData = ExternalData::Never}); }),
             ContainsSubstring("needs external data"));
  CHECK(folder.listing().empty());
}

TEST_CASE("a failed lazy tensor or a bad destination leaves nothing") {
  const Folder folder;
  Model model = oldModel().clone();
  model.graph->addInitializer("bad",
                              Tensor::lazy(ElementType::Float, {1 << 20}, {}, [](auto, auto) { badInput("no"); }));
  CHECK(errorOf([&] { saveModel(model, folder / "m.onnx"); }) == cat("2: ", (folder / "m.onnx").string(), ": no"));
  CHECK_THAT(errorOf([&] { saveModel(model, folder / "nowhere/m.onnx"); }), ContainsSubstring("there is no folder"));
  CHECK_THAT(errorOf([&] { saveModel(model, folder / "."); }), ContainsSubstring("it is a folder"));
  CHECK(folder.listing().empty());
}

TEST_CASE("temporary files go on a signal, or with the next save after a kill") {
  const Folder folder;
  {
    const StagedModel staged(oldModel(), folder / "m.onnx", kExternal);
    AtomicFile::removeAbandoned(folder / "m.onnx");
    CHECK(split(folder.listing(), ' ').size() == 2);
    removeTemporaryFiles();
    CHECK(folder.listing().empty());
  }
  const pid_t child = fork();
  if (child == 0) {
    AtomicFile file(folder / "m.onnx.data");
    file.append("half");
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  CHECK_FALSE(folder.listing().empty());
  saveModel(oldModel(), folder / "m.onnx");
  CHECK(folder.listing() == "m.onnx");
}

TEST_CASE("an abandoned file goes even if it is read-only") {
  const Folder folder;
  const std::filesystem::path abandoned = folder / ".m.onnx.1-0.onnxfold-tmp";
  writeFile(abandoned, "half");
  std::filesystem::permissions(abandoned, std::filesystem::perms(0444));
  std::filesystem::permissions(folder / ".", std::filesystem::perms::all);
  const pid_t child = fork();
  if (child == 0) {
    // Root may write to anything.
    constexpr uid_t kNobody = 65534;
    if (chdir((folder / ".").c_str()) != 0) _exit(1);
    [[maybe_unused]] const int staysAsItIs = setuid(kNobody);
    AtomicFile::removeAbandoned("m.onnx");
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  CHECK(folder.listing().empty());
}

}  // namespace onnxfold::test
