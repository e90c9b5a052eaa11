onnxfold_test(cli onnxfold_io nlohmann_json::nlohmann_json)
add_dependencies(cli_tests onnxfold)
target_compile_definitions(cli_tests PRIVATE ONNXFOLD_BIN="$<TARGET_FILE_DIR:onnxfold>" ONNXFOLD_ROOT="${PROJECT_SOURCE_DIR}")
