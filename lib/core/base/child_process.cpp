#include "core/base/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <new>

#include "core/base/error.h"
#include "core/base/machine.h"

namespace onnxfold {
namespace {

enum class Outcome : uint64_t { Returned, BadInput, Unsupported, OutOfMemory };

/// Follows the text. It tells a whole answer where the exit status cannot, as in a program that ignores SIGCHLD.
struct Trailer {
  Outcome outcome;
  uint64_t textSize;
};

void lowerLimit(int resource, uint64_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

void confine(const Allowance& allowance) {
  // The parent's handlers would remove the files that it is writing.
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN || number == SIGXCPU) std::signal(number, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (const uint64_t present = addressSpaceInUse()) lowerLimit(RLIMIT_AS, present + allowance.bytes);
  lowerLimit(RLIMIT_CPU, allowance.seconds);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A crash leaves neither a core file nor the C library's last words.
  prctl(PR_SET_DUMPABLE, 0);
  close(STDERR_FILENO);
}

void writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

std::string readAll(int descriptor) {
  std::string bytes;
  std::array<char, 1 << 14> piece{};
  for (;;) {
    const ssize_t count = read(descriptor, piece.data(), piece.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return bytes;
    bytes.append(piece.data(), std::max<ssize_t>(count, 0));
  }
}

[[noreturn]] void answer(int descriptor, Outcome outcome, std::string_view text) {
  const Trailer trailer{outcome, text.size()};
  writeAll(descriptor, text);
  writeAll(descriptor, {reinterpret_cast<const char*>(&trailer), sizeof trailer});
  _exit(0);
}

[[noreturn]] void serve(int descriptor, const Allowance& allowance, const std::function<std::string()>& work) noexcept {
  try {
    // In a program that has closed its standard streams, the pipe may have taken one's number.
    descriptor = fcntl(descriptor, F_DUPFD, STDERR_FILENO + 1);
    confine(allowance);
    answer(descriptor, Outcome::Returned, work());
  } catch (const Error& error) {
    answer(descriptor, error.kind() == Error::Kind::BadInput ? Outcome::BadInput : Outcome::Unsupported, error.what());
  } catch (const std::bad_alloc&) {
    answer(descriptor, Outcome::OutOfMemory, "");
  } catch (const std::exception& error) {
    answer(descriptor, Outcome::Unsupported, error.what());
  }
}

/// The signal that ended it, or 0.
int awaitEnd(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

std::string textOf(std::string received, int signal, std::string_view what, const Allowance& allowance) {
  Trailer trailer{};
  const size_t textSize = received.size() - std::min(received.size(), sizeof trailer);
  std::memcpy(&trailer, received.data() + textSize, received.size() - textSize);
  if (signal == SIGXCPU) unsupported(what, " passed its limit of ", allowance.seconds, " s of processor time");
  if (received.size() < sizeof trailer || trailer.textSize != textSize) {
    // Protobuf, for one, aborts where memory is refused.
    if (signal == SIGABRT) unsupported(what, " aborted, or passed its limit of ", formatBytes(allowance.bytes));
    unsupported(what, " crashed", signal == 0 ? "" : cat(" (", strsignal(signal), ")"));
  }
  received.resize(textSize);
  if (trailer.outcome == Outcome::OutOfMemory) unsupported(what, " passed its limit of ", formatBytes(allowance.bytes));
  if (trailer.outcome == Outcome::BadInput) badInput(received);
  if (trailer.outcome == Outcome::Unsupported) unsupported(received);
  return received;
}

}  // namespace

std::string runInChildProcess(std::string_view what, const Allowance& allowance,
                              const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return work();
  const auto [reading, writing] = ends;
  const pid_t child = fork();
  if (child == 0) {
    close(reading);
    serve(writing, allowance, work);
  }
  close(writing);
  std::string received = readAll(reading);
  close(reading);
  return child < 0 ? work() : textOf(std::move(received), awaitEnd(child), what, allowance);
}

}  // namespace onnxfold
