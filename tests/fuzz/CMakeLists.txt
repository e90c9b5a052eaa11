# Each file of targets/ gives fuzz_NAME, which driver.cpp makes repeatable, and for scripts/fuzz also libfuzzer_NAME.
option(ONNXFOLD_LIBFUZZER "Also link the fuzz targets with libFuzzer" OFF)

add_library(fuzz_support STATIC support.cpp mutator.cpp)
target_link_libraries(fuzz_support PUBLIC onnxfold_io)
add_library(fuzz_driver OBJECT driver.cpp)
target_link_libraries(fuzz_driver PRIVATE fuzz_support)

add_executable(fuzz_seeds make_seeds.cpp ../passes/text_case.cpp ../runtime/operator_case.cpp)
target_link_libraries(fuzz_seeds PRIVATE onnxfold_io onnxfold_passes)
add_test(NAME fuzz_seeds COMMAND fuzz_seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(fuzz_seeds PROPERTIES FIXTURES_SETUP seeds)

# fuzz_target(NAME RUNS LIBRARY...): RUNS is the number of mutations that the test suite tries.
function(fuzz_target name runs)
  add_library(fuzz_${name}_code OBJECT targets/${name}.cpp)
  target_link_libraries(fuzz_${name}_code PUBLIC fuzz_support ${ARGN})
  add_executable(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_code fuzz_driver)
  if(ONNXFOLD_LIBFUZZER)
    add_executable(libfuzzer_${name})
    target_link_libraries(libfuzzer_${name} PRIVATE fuzz_${name}_code)
    target_link_options(libfuzzer_${name} PRIVATE -fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerCustomMutator)
  endif()
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} seeds/${name})
  set_tests_properties(fuzz_${name} PROPERTIES FIXTURES_REQUIRED seeds)
endfunction()

fuzz_target(load 3000)
fuzz_target(text 10000)
fuzz_target(data 10000)
fuzz_target(flags 10000 onnxfold_io)
fuzz_target(optimize 3000 onnxfold_passes onnxfold_runtime)
fuzz_target(run 5000 onnxfold_run)
fuzz_target(verify 1000 onnxfold_verify onnxfold_passes)
set(tool ${PROJECT_SOURCE_DIR}/tool/cli)
target_sources(fuzz_flags_code  PRIVATE ${tool}/values.cpp ${tool}/flag.cpp ${tool}/config_file.cpp
                                       ${tool}/path_pattern.cpp)
