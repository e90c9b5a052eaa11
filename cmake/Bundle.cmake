# Included while installing: makes the installed tree independent of the build environment.
set(install_root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()

# Copies every library that the program needs, but glibc's, under the name by which it is needed: a wheel has no links.
function(bundle_libraries program strip)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|pthread|rt))\\.so" CONFLICTING_DEPENDENCIES_PREFIX twice)
  # One file may be reached by paths that are spelled differently.
  foreach(name IN LISTS twice_FILENAMES)
    list(GET twice_${name} 0 library)
    list(APPEND libraries ${library})
  endforeach()
  file(MAKE_DIRECTORY "${install_root}/lib/onnxfold")
  foreach(library IN LISTS libraries)
    get_filename_component(name ${library} NAME)
    file(REAL_PATH ${library} source)
    execute_process(COMMAND ${strip} --strip-unneeded -o "${install_root}/lib/onnxfold/${name}" ${source}
                    COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/onnxfold/${name}")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

# Lists the bundled and the compiled-in packages of a conda prefix, with their licence texts where its cache has them.
# ONNX Runtime's header has a prefix of its own.
function(bundle_licences prefix header_prefix)
  set(folder "${install_root}/share/doc/onnxfold/third-party")
  set(listing "")
  set(packages cli11 eigen fmt inja libabseil libgcc libhwy libjpeg-turbo libpng libprotobuf libstdcxx libzlib mimalloc
               miniz nlohmann_json opencl-headers spdlog tomlplusplus xxhash)
  list(TRANSFORM packages PREPEND ${prefix}/conda-meta/)
  foreach(stem IN LISTS packages ITEMS ${header_prefix}/conda-meta/onnxruntime-cpp)
    get_filename_component(package ${stem} NAME)
    file(GLOB records ${stem}-[0-9]*.json)
    foreach(record IN LISTS records)
      file(READ ${record} json)
      string(JSON version GET "${json}" version)
      string(JSON licence ERROR_VARIABLE ignored GET "${json}" license)
      string(JSON unpacked ERROR_VARIABLE ignored GET "${json}" extracted_package_dir)
      string(APPEND listing "${package} ${version}: ${licence}\n")
      if(EXISTS ${unpacked}/info/licenses)
        file(COPY ${unpacked}/info/licenses/ DESTINATION "${folder}/${package}")
      endif()
    endforeach()
  endforeach()
  # ONNX is compiled by the set-up, so it has no record.
  file(GLOB onnx ${prefix}/share/licenses/onnx-*)
  foreach(licences IN LISTS onnx)
    string(REGEX REPLACE ".*/onnx-" "" version ${licences})
    string(APPEND listing "onnx ${version}: Apache-2.0\n")
    file(COPY ${licences}/ DESTINATION "${folder}/onnx")
  endforeach()
  # The HTML report embeds it.
  set(dagre ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../tool/driver/report/page/dagre)
  file(STRINGS ${dagre}/VERSION version)
  string(APPEND listing "dagre.js of netron ${version}: MIT\n")
  file(COPY ${dagre}/LICENSE DESTINATION "${folder}/dagre")
  file(WRITE "${folder}/packages.txt" "${listing}")
endfunction()

# Drops the build environment from an installed file's search path.
function(keep_only_rpath installed rpath)
  file(RPATH_SET FILE "${install_root}/${installed}" NEW_RPATH "${rpath}")
endfunction()
