#pragma once

#include "core/base/random.h"
#include "core/builder/builder.h"
#include "runtime/backend/runner.h"

namespace onnxfold {

/// One small model with seeded random shapes and data, in the making.
class Trial {
 public:
  explicit Trial(uint64_t seed, int opset = 21) : random(seed), graph(opset) {}

  int64_t between(int64_t low, int64_t high) { return random.between(low, high); }
  bool chance(double probability) { return random.chance(probability); }
  template <class T>
  T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  /// Floats are uniform in [-scale, scale); integers cover their type, up to 16 bits.
  Tensor tensor(const Shape& shape, ElementType type = ElementType::Float, double scale = 1);
  /// A graph input that is fed this tensor.
  const Value& input(const Tensor& value);
  const Value& input(const Shape& shape, ElementType type = ElementType::Float) { return input(tensor(shape, type)); }
  /// The same with a few NaNs.
  const Value& inputWithNans(const Shape& shape, ElementType type = ElementType::Float);
  /// An input that lies in memory as a value might inside a network: in some order of axes, or as a view with gaps.
  const Value& inAnyLayout(const Shape& shape, ElementType type = ElementType::Float, bool withNans = false);
  const Value& weights(const Shape& shape, ElementType type = ElementType::Float, double scale = 1) {
    return graph.constant(tensor(shape, type, scale));
  }
  void output(const Value& value);

  Random random;
  Builder graph;
  Feed feed;
  /// For float, as a share of the largest finite magnitude in the expected output. float16 gets four units in the last
  /// place of that.
  double tolerance = 1e-5;
  /// By how much an integer may be off.
  int64_t integerTolerance = 0;

 private:
  int outputs_ = 0;
};

struct KernelCase {
  std::string name;
  void (*build)(Trial& trial);
  /// Each of these must be part of the method of some step in some trial, which shows that the kernel was reached.
  std::vector<std::string> methods;
  int trials = 20;
  int opset = 21;
};

/// A file adds its cases by defining one of these.
struct KernelCases {
  KernelCases(std::initializer_list<KernelCase> cases);
};

/// Sorted by name.
const std::vector<KernelCase>& kernelCases();

/// Runs all trials with these options, on one to three threads in turn, and compares them with the reference backend.
/// Gives the first difference, or nothing.
std::string checkCase(const KernelCase& kernelCase, RuntimeOptions options);

}  // namespace onnxfold
