# find_package(gpufuse) defines gpufuse::runtime, gpufuse::compiler and
# gpufuse::simulator, which need no other package.
#
# COMPONENTS passes adds gpufuse::passes. It links the static MLIR 22 that
# llvm-config names, unless you have defined a target gpufuse::MLIR of your own.

include("${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake")

foreach(component IN LISTS gpufuse_FIND_COMPONENTS)
  if(component MATCHES "^(runtime|compiler|simulator|passes)$")
    set(gpufuse_${component}_FOUND TRUE)
  elseif(gpufuse_FIND_REQUIRED_${component})
    set(gpufuse_FOUND FALSE)
    set(gpufuse_NOT_FOUND_MESSAGE "gpufuse has no component '${component}'")
    return()
  endif()
endforeach()

if(gpufuse_passes_FOUND AND NOT TARGET gpufuse::passes)
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(absl)
  find_dependency(nlohmann_json)
  if(NOT TARGET gpufuse::MLIR)
    include("${CMAKE_CURRENT_LIST_DIR}/StaticMLIR.cmake")
  endif()
  include("${CMAKE_CURRENT_LIST_DIR}/Passes.cmake")
  add_library(gpufuse::passes INTERFACE IMPORTED)
  target_link_libraries(gpufuse::passes INTERFACE gpufuse::Fusion gpufuse::Import)
  target_compile_features(gpufuse::passes INTERFACE cxx_std_20)
  # Only lld resolves MLIR's archives in any order.
  target_link_options(gpufuse::passes INTERFACE -fuse-ld=lld)
endif()
