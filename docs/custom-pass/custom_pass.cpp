// usage: custom_pass IN OUT     optimizes a model with one more pass, which turns Exp(a) * Exp(b) into Exp(a + b)
#include <onnxfold/onnxfold.h>

#include <cstdio>

namespace api = onnxfold::api;

static void mergeExps(const api::Node& mul, api::Patch& patch) {
  const auto left = mul.input(0).producerIf("Exp"), right = mul.input(1).producerIf("Exp");
  if (!left || !right) return;
  if (left->output().useCount() > 1 || right->output().useCount() > 1) return patch.miss("an Exp has another reader");
  const api::Value sum = patch.add("Add", {left->input(0), right->input(0)});
  patch.replace(mul.output(), patch.add("Exp", {sum}));
}

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: custom_pass IN OUT\n", stderr);
    return 2;
  }
  api::OptimizeOptions options;
  options.customPasses.push_back({"merge-exps", {"Mul"}, mergeExps});
  options.verify = api::Verify::Require;
  try {
    const api::OptimizeResult result = api::optimize(argv[1], argv[2], options);
    if (result.files.empty()) {
      std::fprintf(stderr, "verification failed: %s\n", result.verification.reason.c_str());
      return 1;
    }
    std::printf("%zu nodes became %zu; rewrites by merge-exps: %zu\n", result.before.nodes, result.after.nodes,
                result.rewrites.at("merge-exps"));
  } catch (const api::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
