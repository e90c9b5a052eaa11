onnxfold_library(models PUBLIC onnxfold_core)
