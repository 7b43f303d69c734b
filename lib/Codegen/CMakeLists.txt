file(GLOB device_headers CONFIGURE_DEPENDS device/*.cuh)
set(embed "${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake")
add_custom_command(OUTPUT DeviceHeaders.cpp
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/device"
    -DOUTPUT=DeviceHeaders.cpp -P "${embed}"
  DEPENDS ${device_headers} "${embed}" VERBATIM)

gpufuse_add_layer(Codegen
  SOURCES
    "${CMAKE_CURRENT_BINARY_DIR}/DeviceHeaders.cpp"
    Approximate.cpp
    Codegen.cpp
    Gemm/EpilogueSchedule.cpp
    Gemm/GemmKernel.cpp
    Gemm/MultistageKernel.cpp
    Gemm/PrologueEmitter.cpp
    Gemm/TensorMaps.cpp
    Gemm/TileEpilogue.cpp
    Gemm/TileLoads.cpp
    Gemm/TileReductions.cpp
    Gemm/TileStores.cpp
    Gemm/ValueNames.cpp
    Gemm/WgmmaKernel.cpp
    Expansions.cpp
    IndexEmitter.cpp
    KernelBuilder.cpp
    Precision.cpp
    Prepare.cpp
    RowKernel.cpp
    RowPasses.cpp
    ScalarEmitter.cpp
    SourceWriter.cpp
    StagingCopy.cpp
  LAYERS Support Target Runtime Dialect
  LINK gpufuse::MLIR)
target_include_directories(GpufuseCodegen PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
