onnxfold_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
if(ONNXFOLD_SANITIZE)
  # A sanitizer must see every block.
  list(FILTER sources EXCLUDE REGEX /allocator\\.cpp$)
endif()
add_executable(onnxfold ${sources})
target_link_libraries(onnxfold PRIVATE onnxfold_driver onnxfold_models CLI11::CLI11 spdlog::spdlog tomlplusplus::tomlplusplus
                                       mimalloc)
# Nothing here is hot, and the libraries' templates take twice as long to compile at -O2.
target_compile_options(onnxfold PRIVATE $<$<CONFIG:Release>:-O1>)
