onnxfold_test(differential onnxfold_optimize io_test_support)
file(GLOB generators CONFIGURE_DEPENDS ../random/*.cpp)
list(FILTER generators EXCLUDE REGEX "_tests\\.cpp$")
target_sources(differential_tests PRIVATE ${generators} ../passes/text_case.cpp ../passes/difference.cpp)
