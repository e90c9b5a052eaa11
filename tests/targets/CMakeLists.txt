if(NOT ONNXFOLD_SANITIZE)
  add_test(NAME targets COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:onnxfold>)
endif()
