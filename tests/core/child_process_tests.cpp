#include "core/base/child_process.h"

#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <stdexcept>

#include "core/base/error.h"

namespace onnxfold {
namespace {

constexpr Allowance kSmall{.bytes = 64 << 20, .seconds = 1};

std::string resultOf(const std::function<std::string()>& work) {
  try {
    return runInChildProcess("it", kSmall, work);
  } catch (const Error& error) {
    return cat(error.kind() == Error::Kind::BadInput ? "bad input: " : "unsupported: ", error.what());
  }
}

}  // namespace

TEST_CASE("a child process returns any text, and changes nothing else") {
  int calls = 0;
  for (const std::string& text : {std::string(), std::string(3'000'000, '\0')}) {
    const bool arrives = resultOf([&] { return ++calls == 1 ? text : "again"; }) == text;
    CHECK(arrives);
  }
  CHECK(calls == 0);
}

TEST_CASE("what a child process throws keeps its message") {
  CHECK(resultOf([]() -> std::string { badInput("no"); }) == "bad input: no");
  CHECK(resultOf([]() -> std::string { unsupported("no"); }) == "unsupported: no");
  CHECK(resultOf([]() -> std::string { throw std::runtime_error("no"); }) == "unsupported: no");
}

TEST_CASE("a child process that crashes or passes a limit is an error") {
  CHECK(resultOf([] { return cat(std::raise(SIGFPE)); }).starts_with("unsupported: it crashed ("));
  CHECK(resultOf([] { return std::string(1 << 30, 'x'); }).starts_with("unsupported: it passed its limit of 64"));
  const auto spin = [] {
    for (volatile bool forever = true; forever;) {
    }
    return std::string();
  };
  CHECK(resultOf(spin) == "unsupported: it passed its limit of 1 s of processor time");
}

TEST_CASE("a child process answers a program that ignores SIGCHLD") {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  CHECK(resultOf([] { return "yes"; }) == "yes");
  CHECK(resultOf([] { return cat(std::raise(SIGSEGV)); }) == "unsupported: it crashed");
  std::signal(SIGCHLD, before);
}

}  // namespace onnxfold
