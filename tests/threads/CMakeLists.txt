# The pool is compiled again here, under ThreadSanitizer, which cannot be combined with the other sanitizers.
if(ONNXFOLD_SANITIZE)
  return()
endif()
onnxfold_test(threads onnxfold_core)
target_sources(threads_tests PRIVATE ${PROJECT_SOURCE_DIR}/runtime/backend/thread_pool.cpp)
target_compile_options(threads_tests PRIVATE -fsanitize=thread -g1)
target_link_options(threads_tests PRIVATE -fsanitize=thread)
