onnxfold_library(core PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(onnxfold_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
