gpufuse_add_unittest(SearchTests SOURCES SearchTest.cpp
  LINK GpufuseSyntheticDevice)
