set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# -O3 doubles the build time and gains nothing: the hot loops are vectorized by hand.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Contraction is off so that folded constants have the same bytes on every CPU.
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers -Werror -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 14 reports these wrongly inside the standard containers, and for any accessor called on a temporary.
  add_compile_options(-Wno-maybe-uninitialized -Wno-dangling-reference -Wno-array-bounds -Wno-stringop-overflow
                      -Wno-stringop-overread -Wno-free-nonheap-object -Wno-psabi)
endif()
if(ONNXFOLD_SANITIZE)
  add_compile_options(-fsanitize=${ONNXFOLD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ONNXFOLD_SANITIZE})
endif()

find_program(ONNXFOLD_CCACHE ccache)
if(ONNXFOLD_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${ONNXFOLD_CCACHE})
endif()
find_program(ONNXFOLD_MOLD mold)
if(ONNXFOLD_MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(LINKER:--as-needed)
