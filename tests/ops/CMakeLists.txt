onnxfold_test(ops onnxfold_io)
