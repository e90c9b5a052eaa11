#include "tool/cli/signals.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

#include "core/base/file.h"
#include "tool/cli/command.h"

namespace onnxfold::tool {
namespace {

pthread_t mainThread;

void onInterrupt(int number) {
  // The main thread writes the files, and must stand still while they are removed.
  if (pthread_equal(pthread_self(), mainThread) == 0) {
    pthread_kill(mainThread, number);
    return;
  }
  removeTemporaryFiles();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void onBusError(int /*number*/) {
  constexpr std::string_view kMessage =
      "error: a model or data file shrank, or could not be read, while it was in use\n";
  removeTemporaryFiles();
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kBadInput);
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(number, &action, nullptr);
}

}  // namespace

void installSignalHandlers() {
  mainThread = pthread_self();
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup and background jobs start with some of them ignored, and mean it.
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) handle(number, onInterrupt);
  }
  handle(SIGBUS, onBusError);
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
}

}  // namespace onnxfold::tool
