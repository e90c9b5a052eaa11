# scripts/lib/test-setup.sh installs the runtimes only on x86-64.
if(NOT ONNXFOLD_SANITIZE AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME targets COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:onnxfold> target_tests.py)
  foreach(name quantize accuracy sample contrib)
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:onnxfold> ${name}_tests.py)
  endforeach()
endif()
