gpufuse_add_unittest(ReferenceTests
  SOURCES Subject.cpp ToleranceTest.cpp ValuesTest.cpp
  LINK GpufuseReference GpufuseImport)
