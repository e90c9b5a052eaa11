onnxfold_test(cli onnxfold_io nlohmann_json::nlohmann_json)
add_dependencies(cli_tests onnxfold deep_bound_loader)
target_compile_definitions(cli_tests PRIVATE ONNXFOLD_BIN="$<TARGET_FILE_DIR:onnxfold>" ONNXFOLD_ROOT="${PROJECT_SOURCE_DIR}"
                                             DEEP_BOUND_LOADER="$<TARGET_FILE:deep_bound_loader>")
