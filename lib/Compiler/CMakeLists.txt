gpufuse_add_layer(Compiler
  SOURCES CacheKeys.cpp Check.cpp Compiler.cpp CubinCache.cpp
          CudaLibraries.cpp Dims.cpp
          Distributions.cpp Draft.cpp Explain.cpp Explanation.cpp FusedPlan.cpp
          KernelCompiler.cpp KernelProgram.cpp Nvrtc.cpp Options.cpp
          Pipeline.cpp PlanChoices.cpp Configurator.cpp ProgramBuilder.cpp
          Session.cpp SizeRanges.cpp Sizes.cpp Source.cpp Thrift.cpp
  LAYERS Support Target Runtime TuningCache Dialect Reference Import Fusion
         Codegen
  LINK gpufuse::MLIR)
set_source_files_properties(CudaLibraries.cpp PROPERTIES
  COMPILE_DEFINITIONS "GPUFUSE_CUDA_ROOT=\"${GPUFUSE_CUDA_ROOT}\"")
