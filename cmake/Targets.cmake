function(onnxfold_sources result)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# onnxfold_library(NAME [FOLDERS ...] [PUBLIC ...] [PRIVATE ...]): onnxfold_NAME from every .cpp under the folders.
function(onnxfold_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  onnxfold_sources(sources ${arg_FOLDERS})
  add_library(onnxfold_${name} STATIC ${sources})
  target_include_directories(onnxfold_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/lib
                                                     ${PROJECT_SOURCE_DIR}/tool/api/include)
  target_link_libraries(onnxfold_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# onnxfold_test(NAME LIBRARY...): the Catch2 binary NAME_tests from every .cpp under the current folder.
function(onnxfold_test name)
  onnxfold_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
  add_executable(${name}_tests ${sources})
  # Test code is run once, so compiling it costs more than running it.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE ${ARGN} Catch2::Catch2WithMain)
  add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# onnxfold_embed(OUTPUT FILE...): writes one C++ initializer {"name", "text"} per file.
function(onnxfold_embed output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(entries "")
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME_WE)
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@entries@" @ONLY)
endfunction()
