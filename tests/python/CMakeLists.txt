# scripts/lib/test-setup.sh installs NumPy and ONNX only on x86-64. tests/install uses the module without them.
if(NOT ONNXFOLD_SANITIZE AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME python COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:onnxfold>)
endif()
