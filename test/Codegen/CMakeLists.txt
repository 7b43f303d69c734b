gpufuse_add_unittest(EmitterTests SOURCES EmitterTest.cpp LINK GpufuseCodegen)
target_include_directories(EmitterTests PRIVATE "${PROJECT_SOURCE_DIR}/lib/Codegen")
gpufuse_add_pytest(RowKernelTests test_row_kernels.py test_scalar_ops.py test_fast_math.py)
