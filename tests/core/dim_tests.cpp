#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <thread>

#include "core/base/random.h"
#include "core/base/text.h"
#include "core/sym/analysis.h"

using namespace onnxfold;

namespace {

const Dim kH = Dim::symbol("H"), kN = Dim::symbol("N");
constexpr int64_t kSide = 7;

/// An expression, beside what plain arithmetic gives for each H and N below kSide.
struct Sample {
  Dim dim;
  std::array<int64_t, kSide * kSide> values{};
};

int64_t floorOf(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

template <class Function>
Sample tabulate(const Dim& dim, const Function& at) {
  Sample sample{dim};
  for (int64_t i = 0; i < kSide * kSide; ++i) sample.values[i] = at(i);
  return sample;
}

Sample randomSample(Random& random, int depth) {
  const int64_t number = random.between(-4, 6), divisor = random.chance(0.8) ? random.between(1, 4) : -2;
  if (depth == 0) {
    if (random.chance(0.3)) return tabulate(number, [&](int64_t) { return number; });
    return random.chance(0.6) ? tabulate(kH, [](int64_t i) { return i / kSide; })
                              : tabulate(kN, [](int64_t i) { return i % kSide; });
  }
  const Sample a = randomSample(random, depth - 1),
               b = randomSample(random, static_cast<int>(random.between(0, depth - 1)));
  switch (random.between(0, 6)) {
    case 0: return tabulate(a.dim + b.dim, [&](int64_t i) { return a.values[i] + b.values[i]; });
    case 1: return tabulate(a.dim - b.dim, [&](int64_t i) { return a.values[i] - b.values[i]; });
    case 2: return tabulate(a.dim * b.dim, [&](int64_t i) { return a.values[i] * b.values[i]; });
    case 3: return tabulate(floorDiv(a.dim, divisor), [&](int64_t i) { return floorOf(a.values[i], divisor); });
    case 4: return tabulate(ceilDiv(a.dim, Dim(divisor)), [&](int64_t i) { return -floorOf(-a.values[i], divisor); });
    case 5: return tabulate(min(a.dim, b.dim), [&](int64_t i) { return std::min(a.values[i], b.values[i]); });
    default: return tabulate(max(a.dim, b.dim), [&](int64_t i) { return std::max(a.values[i], b.values[i]); });
  }
}

Dim valueAt(const Dim& dim, int64_t place) { return substitute(substitute(dim, kH, place / kSide), kN, place % kSide); }

/// The first claim about the two that the table refutes; empty if there is none.
std::string falseClaim(const Sample& a, const Sample& b, int& proofs) {
  const bool equal = provablyEqual(a.dim, b.dim), different = provablyDifferent(a.dim, b.dim);
  const bool atMost = provablyAtMost(a.dim, b.dim), zeroes = zeroImpliesZero(a.dim, b.dim);
  const auto quotient = exactDiv(a.dim, b.dim);
  const Bounds bounds = boundsOf(a.dim);
  proofs += atMost && !(a.dim.isConstant() && b.dim.isConstant()) ? 1 : 0;
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    const int64_t x = a.values[i], y = b.values[i];
    if (i % 5 == 0 && valueAt(a.dim, i) != x) return "its value";
    if (static_cast<double>(x) < bounds.low || static_cast<double>(x) > bounds.high) return "its bounds";
    if ((equal && x != y) || (different && x == y) || (atMost && x > y) || (zeroes && x == 0 && y != 0))
      return "a proof";
    if (quotient && i % 5 == 0 && valueAt(*quotient, i) * y != x) return "the exact quotient";
  }
  return "";
}

}  // namespace

TEST_CASE("equal sizes have one form") {
  const Dim half = ceilDiv(kH, Dim(2));
  const std::vector<std::pair<Dim, std::string>> forms = {
      {(kH + 1) * (kN - 1) + 1, "H*N-H+N"},
      {kN * kH - kH * kN, "0"},
      {floorDiv(kH * 6 + 7, 3), "2*H+2"},
      {floorDiv(kH * 2 + 1, 4), "floor(H/2)"},
      {ceilDiv(half, Dim(2)), "floor((H+3)/4)"},
      {floorDiv(kH + 2 - 3, 2) + 1, half.toString()},
      {max((half - 1) * 2 + 3 - kH, 0), "-H+2*floor((H+1)/2)+1"},
      {max(max(kH - 2, 0) - 2, 0), "max(H-4,0)"},
      {min(kH, kH + kN), "H"},
      {floorDiv(kH * kN * 6, kN * 2), "3*H"},
      {*exactDiv((kH + 1) * (kN + 2), kN + 2), "H+1"},
      {broadcast(kN, broadcast(kH, kN)), "broadcast(H,N)"},
      {broadcast(min(kH, 512), kH), "H"},
      {broadcast(kH, 1) + broadcast(kH, 5), "H+5"},
  };
  for (const auto& [dim, text] : forms) CHECK(dim.toString() == text);
}

TEST_CASE("proofs allow for symbols that are 0") {
  CHECK(provablyAtMost(kH, kH * (kN + 1)));
  CHECK_FALSE(provablyAtMost(kH, kH * kN));
  CHECK_FALSE(provablyDifferent(kH * 2, kH * 3));
  CHECK(provablyDifferent(kH * 2, kN * 2 + 1));
  CHECK(provablyEqual(kH - min(kH, 1), max(kH - 1, 0)));
  CHECK(zeroImpliesZero(kH * 12, kH * kN));
  CHECK_FALSE(zeroImpliesZero(kH * kN, kH));
}

TEST_CASE("what cannot be held becomes a fresh symbol") {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  Dim nested = kH;
  for (int i = 0; i < 1000; ++i) nested = floorDiv(nested * nested + kN, 3);
  for (const Dim& dim : {Dim(kLargest) + 1, kH * kLargest * 2, floorDiv(kH, 0), floorDiv(-kLargest - 1, -1), nested}) {
    CHECK(dim.hasFreshSymbol());
  }
  const Dim fresh = Dim::fresh();
  CHECK(fresh + 1 - 1 == fresh);
  CHECK(fresh != Dim::fresh());
  CHECK(provablyNonNegative(fresh));
  CHECK_FALSE(provablyNonNegative(Dim::freshSigned()));
}

TEST_CASE("random expressions agree with plain arithmetic") {
  Random random(7);
  int proofs = 0;
  for (int round = 0; round < 4000; ++round) {
    const Sample a = randomSample(random, round % 5), b = randomSample(random, round % 3);
    if (a.dim.hasFreshSymbol() || b.dim.hasFreshSymbol()) continue;
    const std::string claim = falseClaim(a, b, proofs);
    if (!claim.empty()) FAIL(cat(a.dim.toString(), " beside ", b.dim.toString(), ": wrong is ", claim));
  }
  CHECK(proofs > 300);
}

TEST_CASE("broadcasts nest to any depth") {
  Dim size = Dim::symbol("n");
  for (int level = 0; level < 60; ++level) size = broadcast(ceilDiv(size, 2), Dim::fresh());
  CHECK(provablyNonNegative(size));
}

TEST_CASE("threads that build a size in any order get the same one") {
  std::array<Dim, 4> sums;
  std::vector<std::thread> threads;
  threads.reserve(sums.size());
  for (size_t t = 0; t < sums.size(); ++t) {
    threads.emplace_back([&sums, t] {
      for (size_t i = 0; i < 20; ++i) sums[t] = sums[t] + floorDiv(Dim::symbol(cat("s", (i * 7 + t * 5) % 20)), 2);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(std::count(sums.begin(), sums.end(), sums[0]) == 4);
  CHECK(sums[0].toString().starts_with("floor(s0/2)+floor(s1/2)+floor(s10/2)"));
}
