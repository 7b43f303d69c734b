# LLVM and MLIR. The packaged CMake targets pull in the shared libLLVM, so link
# the archives directly: tools then run where MLIR is not installed.
find_program(GPUFUSE_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
execute_process(COMMAND "${GPUFUSE_LLVM_CONFIG}" --version --prefix
  OUTPUT_VARIABLE llvm_facts OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" ";" llvm_facts "${llvm_facts}")
list(GET llvm_facts 0 llvm_version)
list(GET llvm_facts 1 GPUFUSE_LLVM_ROOT)
if(NOT llvm_version MATCHES "^22\\.")
  message(FATAL_ERROR "gpufuse needs LLVM and MLIR 22, but "
    "${GPUFUSE_LLVM_CONFIG} is ${llvm_version}. Set GPUFUSE_LLVM_CONFIG.")
endif()
find_program(GPUFUSE_MLIR_TBLGEN mlir-tblgen
  HINTS "${GPUFUSE_LLVM_ROOT}/bin" REQUIRED)
file(GLOB mlir_archives "${GPUFUSE_LLVM_ROOT}/lib/libMLIR*.a")
foreach(component Support Demangle TargetParser Remarks BitstreamReader Core
                  BinaryFormat FrontendOpenMP)
  list(APPEND mlir_archives "${GPUFUSE_LLVM_ROOT}/lib/libLLVM${component}.a")
endforeach()
add_library(gpufuse::MLIR INTERFACE IMPORTED)
target_include_directories(gpufuse::MLIR INTERFACE "${GPUFUSE_LLVM_ROOT}/include")
target_link_libraries(gpufuse::MLIR INTERFACE
  ${mlir_archives} z zstd Threads::Threads ${CMAKE_DL_LIBS})
