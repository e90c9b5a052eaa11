onnxfold_test(api onnxfold_api)

# Compiled here too, so that the linter sees it.
add_library(custom_pass_example OBJECT ${PROJECT_SOURCE_DIR}/docs/custom-pass/custom_pass.cpp)
target_link_libraries(custom_pass_example PRIVATE onnxfold_api)

if(NOT ONNXFOLD_SANITIZE)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                                ${CMAKE_CXX_COMPILER} ${CMAKE_MAKE_PROGRAM} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
