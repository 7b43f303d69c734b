gpufuse_add_unittest(SupportTests SOURCES SizeTest.cpp LINK GpufuseSupport)
