onnxfold_test(core onnxfold_core)
