# Included while installing: gathers the licence texts of all that is bundled or compiled in.
set(licence_folder "${install_root}/share/doc/onnxfold/third-party")
set(stored_licences ${CMAKE_CURRENT_LIST_DIR}/licenses)

# add_licences(PACKAGE FILE...)
function(add_licences package)
  file(COPY ${ARGN} DESTINATION "${licence_folder}/${package}" NO_SOURCE_PERMISSIONS)
endfunction()

# Lists a package of a conda prefix, with the texts that its client's cache has.
function(add_package record)
  file(READ ${record} json)
  foreach(key name version license extracted_package_dir)
    string(JSON ${key} ERROR_VARIABLE ignored GET "${json}" ${key})
  endforeach()
  file(APPEND "${licence_folder}/packages.txt" "${name} ${version}: ${license}\n")
  if(EXISTS ${extracted_package_dir}/info/licenses)
    add_licences(${name} ${extracted_package_dir}/info/licenses/)
  elseif(NOT EXISTS "${licence_folder}/${name}")
    message(WARNING "The licence of ${name} is no longer in the package cache. Before you pass this build on, remove "
                    "the prefix of ${record} and build again.")
  endif()
endfunction()

# `libraries` are the files that were bundled. ONNX Runtime's header has a prefix of its own.
function(bundle_licences prefix header_prefix libraries)
  file(COPY ${stored_licences}/NOTICE.txt DESTINATION "${licence_folder}")
  file(WRITE "${licence_folder}/packages.txt" "")
  # What the packages' own licence folders lack.
  foreach(runtime libgcc libstdcxx)
    add_licences(${runtime} ${stored_licences}/GPL-3.0.txt ${stored_licences}/GCC-exception-3.1.txt)
  endforeach()
  add_licences(libjpeg-turbo ${prefix}/share/doc/libjpeg-turbo/README.ijg)
  add_licences(libprotobuf ${stored_licences}/utf8_range.txt)

  file(GLOB wanted ${header_prefix}/conda-meta/onnxruntime-cpp-*.json)
  foreach(compiled_in cli11 eigen inja nlohmann_json opencl-headers tomlplusplus xxhash)
    file(GLOB record ${prefix}/conda-meta/${compiled_in}-[0-9]*.json)
    list(APPEND wanted ${record})
  endforeach()
  # A package's record lists its files.
  list(TRANSFORM libraries REPLACE ".*/" "")
  file(GLOB records ${prefix}/conda-meta/*.json)
  foreach(record IN LISTS records)
    file(READ ${record} json)
    foreach(library IN LISTS libraries)
      string(FIND "${json}" "\"lib/${library}\"" place)
      if(place GREATER -1)
        list(APPEND wanted ${record})
        list(REMOVE_ITEM libraries ${library})
      endif()
    endforeach()
  endforeach()
  if(libraries)
    message(FATAL_ERROR "These bundled libraries come from no package, so their licences are not known: ${libraries}")
  endif()
  list(REMOVE_DUPLICATES wanted)
  list(SORT wanted)
  foreach(record IN LISTS wanted)
    add_package(${record})
  endforeach()

  # ONNX is compiled by the set-up, so it has no record.
  file(GLOB onnx ${prefix}/share/licenses/onnx-*)
  string(REGEX REPLACE ".*/onnx-" "" version ${onnx})
  file(APPEND "${licence_folder}/packages.txt" "onnx ${version}: Apache-2.0\n")
  add_licences(onnx ${onnx}/)

  # The HTML report embeds it.
  set(dagre ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../tool/driver/report/page/dagre)
  file(STRINGS ${dagre}/VERSION version)
  file(APPEND "${licence_folder}/packages.txt" "dagre of netron ${version}: MIT\n")
  add_licences(dagre ${dagre}/LICENSE)
endfunction()
