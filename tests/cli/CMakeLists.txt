onnxfold_test(cli onnxfold_io nlohmann_json::nlohmann_json miniz::miniz)
add_dependencies(cli_tests onnxfold deep_bound_loader telemetry_probe)
target_compile_definitions(cli_tests PRIVATE ONNXFOLD_BIN="$<TARGET_FILE_DIR:onnxfold>" ONNXFOLD_ROOT="${PROJECT_SOURCE_DIR}"
                                             DEEP_BOUND_LOADER="$<TARGET_FILE:deep_bound_loader>")
set_source_files_properties(ordinary_file_tests.cpp PROPERTIES COMPILE_DEFINITIONS
                                                               TELEMETRY_PROBE="$<TARGET_FILE:telemetry_probe>")
