gpufuse_add_unittest(CApiTest SOURCES CApiTest.cpp
  LINK gpufuse::compiler gpufuse-sim gpufuse::CudaHeaders Threads::Threads)
