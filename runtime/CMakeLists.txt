onnxfold_library(runtime PUBLIC onnxfold_core PRIVATE hwy::hwy ${CMAKE_DL_LIBS})

# The OpenCL kernels go into the library as text: one {name, source} entry per file.
file(GLOB kernels CONFIGURE_DEPENDS opencl/kernels/*.cl)
onnxfold_embed(generated/opencl_kernels.inc ${kernels})
file(GLOB_RECURSE opencl_sources CONFIGURE_DEPENDS opencl/*.cpp)
set_source_files_properties(${opencl_sources} PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated COMPILE_OPTIONS "-idirafter${OPENCL_INCLUDE_DIR}")

file(GLOB onnxruntime_sources CONFIGURE_DEPENDS onnxruntime/*.cpp)
set_source_files_properties(${onnxruntime_sources} PROPERTIES COMPILE_OPTIONS "-isystem${ONNXRUNTIME_INCLUDE_DIR}")
