gpufuse_add_unittest(EmitterTests SOURCES EmitterTest.cpp LINK GpufuseCodegen)
target_include_directories(EmitterTests PRIVATE "${PROJECT_SOURCE_DIR}/lib/Codegen")
gpufuse_add_pytest(RowKernelTests test_row_kernels.py test_scalar_ops.py test_fast_math.py)
gpufuse_add_pytest(SpecialCaseTests test_argmax.py test_awkward_operands.py)

gpufuse_add_unittest(GemmKernelTests SOURCES ConfigSampler.cpp GemmKernelTest.cpp
  LINK GpufuseCompiler)
add_dependencies(GemmKernelTests gpufuse-sim)
target_compile_definitions(GemmKernelTests PRIVATE
  "GPUFUSE_INPUTS=\"${CMAKE_CURRENT_SOURCE_DIR}/Inputs\"")
# The search for a cover is too slow unoptimised.
set_source_files_properties(ConfigSampler.cpp PROPERTIES COMPILE_OPTIONS -O2)
