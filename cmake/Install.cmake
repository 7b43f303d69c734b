# The installed tree. It can be moved, and needs only libc and libstdc++.
#
#   runtime      libgpufuse-runtime and the simulator
#   compiler     libgpufuse-compiler
#   tools        bin/
#   development  the headers, the passes and find_package(gpufuse)

include(CMakePackageConfigHelpers)

# Installs targets, with the libraries that they need in lib/gpufuse.
function(gpufuse_install component)
  install(TARGETS ${ARGN} RUNTIME_DEPENDENCY_SET ${component}
    RUNTIME DESTINATION bin COMPONENT ${component}
    LIBRARY DESTINATION lib COMPONENT ${component})
  install(RUNTIME_DEPENDENCY_SET ${component}
    DESTINATION lib/gpufuse COMPONENT ${component}
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt|gcc_s|stdc\\+\\+)\\.so" "^libgpufuse")
endfunction()

gpufuse_install(runtime gpufuse-sim gpufuse-runtime EXPORT Libraries)
gpufuse_install(compiler gpufuse-compiler EXPORT Libraries)
gpufuse_install(tools gpufuse gpufuse-opt)

set(package_folder lib/cmake/gpufuse)
install(EXPORT Libraries NAMESPACE gpufuse::
  DESTINATION ${package_folder} COMPONENT development)
install(DIRECTORY include/gpufuse/CAPI DESTINATION include/gpufuse COMPONENT development)
# In a folder of ours, so that it replaces nobody's own.
install(FILES "${GPUFUSE_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h"
  DESTINATION include/gpufuse/external/dlpack COMPONENT development)
target_include_directories(gpufuse-runtime INTERFACE
  "$<INSTALL_INTERFACE:include>" "$<INSTALL_INTERFACE:include/gpufuse/external>")
set_target_properties(gpufuse-sim PROPERTIES EXPORT_NAME simulator)

foreach(layer Support Target Dialect Import Fusion)
  install(TARGETS Gpufuse${layer} EXPORT Passes
    ARCHIVE DESTINATION lib COMPONENT development INCLUDES DESTINATION include)
  set_target_properties(Gpufuse${layer} PROPERTIES EXPORT_NAME ${layer})
  install(DIRECTORY include/gpufuse/${layer} DESTINATION include/gpufuse COMPONENT development)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/include/gpufuse/${layer}" OPTIONAL
    DESTINATION include/gpufuse COMPONENT development)
endforeach()
install(EXPORT Passes NAMESPACE gpufuse::
  DESTINATION ${package_folder} COMPONENT development)

write_basic_package_version_file(gpufuseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/gpufuseConfig.cmake cmake/StaticMLIR.cmake
  "${PROJECT_BINARY_DIR}/gpufuseConfigVersion.cmake"
  DESTINATION ${package_folder} COMPONENT development)
