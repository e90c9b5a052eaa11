onnxfold_test(opencl onnxfold_runtime)
onnxfold_sources(shared_cases ${CMAKE_CURRENT_SOURCE_DIR}/../kernels/harness ${CMAKE_CURRENT_SOURCE_DIR}/../kernels/cases)
target_sources(opencl_tests PRIVATE ${shared_cases})
onnxfold_sources(own_sources ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(${own_sources} PROPERTIES COMPILE_OPTIONS "-idirafter${OPENCL_INCLUDE_DIR}")
# Without specialization, PoCL compiles each kernel once instead of twice.
set_tests_properties(opencl PROPERTIES SKIP_REGULAR_EXPRESSION "no OpenCL device to test"
  ENVIRONMENT "ONNXFOLD_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;POCL_WORK_GROUP_SPECIALIZATION=0")
