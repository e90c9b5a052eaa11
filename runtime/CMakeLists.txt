onnxfold_library(runtime PUBLIC onnxfold_core PRIVATE hwy::hwy ${CMAKE_DL_LIBS})

# The OpenCL kernels go into the library as text: one {name, source} entry per file.
file(GLOB kernels CONFIGURE_DEPENDS opencl/kernels/*.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
set(entries "")
foreach(kernel IN LISTS kernels)
  get_filename_component(name ${kernel} NAME_WE)
  file(READ ${kernel} text)
  string(APPEND entries "{\"${name}\", R\"opencl(${text})opencl\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/opencl_kernels.inc CONTENT "@entries@" @ONLY)
file(GLOB_RECURSE opencl_sources CONFIGURE_DEPENDS opencl/*.cpp)
set_source_files_properties(${opencl_sources} PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated COMPILE_OPTIONS "-idirafter${OPENCL_INCLUDE_DIR}")

file(GLOB onnxruntime_sources CONFIGURE_DEPENDS onnxruntime/*.cpp)
set_source_files_properties(${onnxruntime_sources} PROPERTIES COMPILE_OPTIONS "-isystem${ONNXRUNTIME_INCLUDE_DIR}")
