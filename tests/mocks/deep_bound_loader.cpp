// A library that frees a block of the program's operator new with free(), as one loaded with RTLD_DEEPBIND does.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

[[gnu::constructor]] void freeWithTheOtherAllocator() {
  void (*volatile release)(void*) = std::free;
  release(operator new(32));
  std::fputs("the loader came through\n", stderr);
}

}  // namespace
