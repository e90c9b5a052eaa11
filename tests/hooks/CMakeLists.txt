if(NOT ONNXFOLD_SANITIZE)
  add_test(NAME pre_commit COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pre-commit.sh $<TARGET_FILE:onnxfold>)
endif()
