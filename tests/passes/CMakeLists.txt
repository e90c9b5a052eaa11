onnxfold_test(passes onnxfold_passes onnxfold_io onnxfold_runtime)
target_sources(passes_tests PRIVATE ../runtime/operator_case.cpp)
