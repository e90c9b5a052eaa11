- id: onnxfold-check
  name: onnxfold check
  description: Validate ONNX models and hold them to the gates in onnxfold.toml. Builds onnxfold on first use.
  entry: onnxfold check
  language: python
  files: \.onnx(txt)?$
  require_serial: true
- id: onnxfold-check-installed
  name: onnxfold check
  description: The same, with the onnxfold that is on the PATH.
  entry: onnxfold check
  language: system
  files: \.onnx(txt)?$
  require_serial: true
