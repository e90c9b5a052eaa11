if(NOT ONNXFOLD_SANITIZE)
  add_test(NAME browser COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:onnxfold>)
  set_tests_properties(browser PROPERTIES SKIP_RETURN_CODE 77)
endif()
