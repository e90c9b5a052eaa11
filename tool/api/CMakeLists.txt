# The installed library. It exports only what tool/api/include declares.
onnxfold_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(onnxfold_api SHARED ${sources})
target_compile_definitions(onnxfold_api PRIVATE ONNXFOLD_VERSION="${PROJECT_VERSION}")
target_compile_features(onnxfold_api PUBLIC cxx_std_20)
target_include_directories(onnxfold_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/tool/api/include>)
target_link_libraries(onnxfold_api PRIVATE onnxfold_check)
target_link_options(onnxfold_api PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(onnxfold_api PROPERTIES OUTPUT_NAME onnxfold EXPORT_NAME onnxfold
                                              SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
