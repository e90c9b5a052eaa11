# Each file of targets/ is a libFuzzer target. scripts/fuzz links them with libFuzzer; the test suite with driver.cpp.
option(ONNXFOLD_LIBFUZZER "Link the fuzz targets with libFuzzer" OFF)

add_library(fuzz_support STATIC support.cpp mutator.cpp)
target_link_libraries(fuzz_support PUBLIC onnxfold_io)
if(ONNXFOLD_LIBFUZZER)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerCustomMutator)
else()
  target_sources(fuzz_support PRIVATE driver.cpp)
endif()

add_executable(fuzz_seeds make_seeds.cpp ../passes/text_case.cpp ../runtime/operator_case.cpp)
target_link_libraries(fuzz_seeds PRIVATE onnxfold_io)
add_test(NAME fuzz_seeds COMMAND fuzz_seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(fuzz_seeds PROPERTIES FIXTURES_SETUP seeds)

# fuzz_target(NAME RUNS LIBRARY...): RUNS is the number of mutations that the test suite tries.
function(fuzz_target name runs)
  add_executable(fuzz_${name} targets/${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${ARGN})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} seeds/${name})
  set_tests_properties(fuzz_${name} PROPERTIES FIXTURES_REQUIRED seeds)
endfunction()

fuzz_target(load 3000)
fuzz_target(text 10000)
fuzz_target(data 10000)
fuzz_target(flags 10000 tomlplusplus::tomlplusplus)
fuzz_target(optimize 3000 onnxfold_passes onnxfold_runtime)
fuzz_target(run 5000 onnxfold_run)
set(tool ${PROJECT_SOURCE_DIR}/tool)
target_sources(fuzz_flags PRIVATE ${tool}/values.cpp ${tool}/flag.cpp ${tool}/config_file.cpp)
