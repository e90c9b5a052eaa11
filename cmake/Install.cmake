# The component "command" is what the wheel holds; "library" adds what find_package(onnxfold) needs.
include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/onnxfold)
string(REGEX REPLACE "/include/onnxruntime.*" "" header_prefix ${ONNXRUNTIME_INCLUDE_DIR})

set_target_properties(onnxfold PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/onnxfold")
set_target_properties(onnxfold_api PROPERTIES INSTALL_RPATH "$ORIGIN/onnxfold")
# Otherwise CMake makes room for those paths with empty entries, and the loader would search the working folder.
set_target_properties(onnxfold onnxfold_api PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS onnxfold RUNTIME DESTINATION bin COMPONENT command)
file(GLOB notices ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE*)
install(FILES ${notices} DESTINATION share/doc/onnxfold COMPONENT command)
install(CODE "
  include([[${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake]])
  set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
  bundle_libraries([[$<TARGET_FILE:onnxfold>]] [[${CMAKE_STRIP}]])
  include([[${CMAKE_CURRENT_LIST_DIR}/Licences.cmake]])
  bundle_licences([[${CMAKE_PREFIX_PATH}]] [[${header_prefix}]] \"\${bundled}\")
  keep_only_rpath(bin/onnxfold [[$<TARGET_PROPERTY:onnxfold,INSTALL_RPATH>]])" COMPONENT command)

install(TARGETS onnxfold_api EXPORT onnxfold LIBRARY DESTINATION lib COMPONENT library INCLUDES DESTINATION include)
install(CODE "
  include([[${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake]])
  keep_only_rpath(lib/$<TARGET_FILE_NAME:onnxfold_api> [[$<TARGET_PROPERTY:onnxfold_api,INSTALL_RPATH>]])"
        COMPONENT library)
install(DIRECTORY tool/api/include/onnxfold DESTINATION include COMPONENT library)
install(DIRECTORY docs DESTINATION share/doc/onnxfold COMPONENT library)
install(EXPORT onnxfold NAMESPACE onnxfold:: FILE onnxfoldTargets.cmake DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/onnxfoldConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/onnxfoldConfig.cmake ${PROJECT_BINARY_DIR}/onnxfoldConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT library)

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME onnxfold-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
