find_path(GPUFUSE_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

gpufuse_add_layer(CAPI SOURCES Boundary.cpp LAYERS Support)
target_include_directories(GpufuseCAPI SYSTEM PUBLIC "${GPUFUSE_DLPACK_INCLUDE_DIR}")

# Declares libgpufuse-<name>.so, which users link as gpufuse::<name>.
function(gpufuse_add_c_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  set(target gpufuse-${name})
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/Exports.map")
  add_library(${target} SHARED ${arg_SOURCES})
  add_library(gpufuse::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE GpufuseCAPI ${arg_LINK})
  target_include_directories(${target} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_include_directories(${target} SYSTEM INTERFACE
    "$<BUILD_INTERFACE:${GPUFUSE_DLPACK_INCLUDE_DIR}>")
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${exports}" LINKER:--no-undefined LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} LINK_DEPENDS "${exports}")
  # A wheel cannot hold symbolic links.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES
      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()

gpufuse_add_c_library(runtime SOURCES Runtime.cpp Tensors.cpp LINK GpufuseRuntime)
target_compile_definitions(gpufuse-runtime PRIVATE
  GPUFUSE_VERSION="${PROJECT_VERSION}")

gpufuse_add_c_library(compiler SOURCES Compiler.cpp LINK GpufuseCompiler)
target_link_libraries(gpufuse-compiler PUBLIC gpufuse-runtime)
