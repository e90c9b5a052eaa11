onnxfold_library(core PUBLIC Threads::Threads)
target_include_directories(onnxfold_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
