onnxfold_test(random onnxfold_passes onnxfold_io onnxfold_runtime)
target_sources(random_tests PRIVATE ../passes/text_case.cpp ../passes/difference.cpp)
