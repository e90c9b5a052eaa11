# No test: it only measures.
add_executable(kernel_benchmark kernel_benchmark.cpp)
target_link_libraries(kernel_benchmark PRIVATE onnxfold_runtime)
