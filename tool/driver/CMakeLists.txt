# One library per use case. What runs or compares models never links the passes that it is to judge.
onnxfold_library(run FOLDERS run PUBLIC onnxfold_runtime onnxfold_io)
onnxfold_library(outline FOLDERS outline PUBLIC onnxfold_run)
onnxfold_library(verify FOLDERS verify PUBLIC onnxfold_outline)
onnxfold_library(bench FOLDERS bench PUBLIC onnxfold_verify)
onnxfold_library(quantize FOLDERS quantize PUBLIC onnxfold_bench onnxfold_passes)
onnxfold_library(optimize FOLDERS optimize PUBLIC onnxfold_quantize)
onnxfold_library(inspect FOLDERS inspect PUBLIC onnxfold_optimize)
onnxfold_library(check FOLDERS check PUBLIC onnxfold_optimize)
onnxfold_library(report FOLDERS report PUBLIC onnxfold_core PRIVATE nlohmann_json::nlohmann_json pantor::inja)

# Reports are never hot, and their templates take twice as long to compile at -O2.
target_compile_options(onnxfold_report PRIVATE $<$<CONFIG:Release>:-O1>)

file(GLOB page_parts CONFIGURE_DEPENDS report/page/*.* report/page/dagre/dagre.js)
onnxfold_embed(${CMAKE_CURRENT_BINARY_DIR}/generated/page_parts.inc ${page_parts})
configure_file(report/version.h.in generated/version.h @ONLY)
target_include_directories(onnxfold_report SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_library(onnxfold_driver INTERFACE)
target_link_libraries(onnxfold_driver INTERFACE onnxfold_check onnxfold_inspect onnxfold_report)
