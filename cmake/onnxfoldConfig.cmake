if(TARGET onnxfold::onnxfold)
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/onnxfoldTargets.cmake)

# A process has one C++ runtime, and the bundled libraries may need a newer one than the user's compiler brings.
get_filename_component(onnxfold_runtime ${CMAKE_CURRENT_LIST_DIR}/../../onnxfold/libstdc++.so.6 ABSOLUTE)
add_library(onnxfold::cxx_runtime SHARED IMPORTED)
set_target_properties(onnxfold::cxx_runtime PROPERTIES IMPORTED_LOCATION ${onnxfold_runtime}
                                                       IMPORTED_SONAME libstdc++.so.6)
set_property(TARGET onnxfold::onnxfold APPEND PROPERTY INTERFACE_LINK_LIBRARIES onnxfold::cxx_runtime)
unset(onnxfold_runtime)
