gpufuse_add_unittest(CostModelTests SOURCES CostModelTest.cpp GpuTest.cpp
  LINK GpufuseFit gpufuse::CudaHeaders)
gpufuse_add_unittest(LegalityTests SOURCES LegalityTest.cpp LINK GpufuseTarget)
gpufuse_add_pytest(MeasuredTests test_measured.py)
