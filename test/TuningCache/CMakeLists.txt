gpufuse_add_unittest(TuningCacheTests SOURCES TuningCacheTest.cpp
  LINK GpufuseTuningCache)
