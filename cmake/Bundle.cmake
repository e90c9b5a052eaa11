# Included while installing: makes the installed tree independent of the build environment.
set(install_root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()

# Copies every library that the program needs, but glibc's, under the name by which it is needed: a wheel has no links.
# It leaves their paths in `bundled`.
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
  set(bundled ${libraries} PARENT_SCOPE)
endfunction()

# Drops the build environment from an installed file's search path.
function(keep_only_rpath installed rpath)
  file(RPATH_SET FILE "${install_root}/${installed}" NEW_RPATH "${rpath}")
endfunction()
