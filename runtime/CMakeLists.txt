onnxfold_library(runtime PUBLIC onnxfold_core PRIVATE hwy::hwy ${CMAKE_DL_LIBS})
