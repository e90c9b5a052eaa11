onnxfold_test(io onnxfold_io)
