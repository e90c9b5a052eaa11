onnxfold_library(passes PUBLIC onnxfold_core PRIVATE onnxfold_runtime onnxfold_io Eigen3::Eigen)

# The built-in targets go into the library as text: one {name, profile} entry per file, the default one first.
file(GLOB profiles CONFIGURE_DEPENDS targets/*.toml)
list(PREPEND profiles ${CMAKE_CURRENT_SOURCE_DIR}/targets/standard.toml)
list(REMOVE_DUPLICATES profiles)
onnxfold_embed(generated/target_profiles.inc ${profiles})
set_source_files_properties(targets/target.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)
