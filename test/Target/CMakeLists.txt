gpufuse_add_unittest(CostModelTests SOURCES CostModelTest.cpp GpuTest.cpp
  LINK GpufuseTarget gpufuse::CudaHeaders)
