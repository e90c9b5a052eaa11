onnxfold_test(io io_test_support)

add_library(io_test_support STATIC support.cpp)
target_link_libraries(io_test_support PUBLIC onnxfold_io)
get_target_property(sources io_tests SOURCES)
list(FILTER sources EXCLUDE REGEX "/support.cpp$")
set_target_properties(io_tests PROPERTIES SOURCES "${sources}")
