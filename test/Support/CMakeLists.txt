gpufuse_add_unittest(SupportTests SOURCES SizeTest.cpp TensorFilesTest.cpp
  LINK GpufuseSupport)
